"""Django settings for tests: a temporary data directory, fast password hashing, and no response cache."""

import atexit
import os
import shutil
import tempfile

home = os.environ["BLINDRUN_HOME"] = tempfile.mkdtemp(prefix="blindrun-home-")
atexit.register(shutil.rmtree, home, ignore_errors=True)
# The fixture django_db_setup sets the real URL after the private server starts.
os.environ["BLINDRUN_DATABASE_URL"] = "postgres://postgres@127.0.0.1/postgres"

from blindrun.settings import *  # noqa: E402, F403

del os.environ["BLINDRUN_HOME"], os.environ["BLINDRUN_DATABASE_URL"]

PASSWORD_HASHERS = ["django.contrib.auth.hashers.MD5PasswordHasher"]
TIMING_GRID = False  # no jobs process releases held runs here, so only the grid's own tests enable it
SHARE_READS_ABOVE = 0  # disables the response cache, which the tests' request rate would activate
PACKAGE_INDEX_URL = "none"  # no test may reach a public index
