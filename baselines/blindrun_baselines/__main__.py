"""The entry point of `python -m blindrun_baselines`."""

from blindrun_baselines.cli import main

main()
