"""Message formatting and value normalisation, which every other subpackage uses."""
