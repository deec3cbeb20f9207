"""Keywords: finding them in labelled texts, reading them from a file, and matching them."""
