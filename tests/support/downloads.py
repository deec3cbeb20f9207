"""Reading a `Download` in tests."""


def read_download(download):
    """Return the bytes of `download`, and close its file."""
    with download.file as file:
        return file.read()
