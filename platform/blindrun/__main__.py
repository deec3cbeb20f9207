"""The entry point of `python -m blindrun`."""

from blindrun.cli import main

main()
