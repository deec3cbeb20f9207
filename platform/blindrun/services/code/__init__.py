"""Code submissions: runtimes, uploaded archives, and building images from them."""
