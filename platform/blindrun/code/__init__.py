"""Building an image from source files, without a Docker engine and without running any of them.

The site and `blindrun try` share it, so it imports no Django.
"""
