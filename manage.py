#!/usr/bin/env python
"""Django's command line for development. The data directory defaults to .blindrun in the checkout."""

import os
import sys
from pathlib import Path

if __name__ == "__main__":
    os.environ.setdefault("DJANGO_SETTINGS_MODULE", "blindrun.settings")
    os.environ.setdefault("BLINDRUN_HOME", str(Path(__file__).resolve().parent / ".blindrun"))
    from django.core.management import execute_from_command_line

    execute_from_command_line(sys.argv)
