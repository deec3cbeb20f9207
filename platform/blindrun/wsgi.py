"""The WSGI application, loaded completely before the server forks."""

import gc
import os

from django.core.wsgi import get_wsgi_application
from django.http import FileResponse
from django.template.loader import get_template
from django.urls import get_resolver

from blindrun.operations.production_checks import require_safe_production_settings

os.environ.setdefault("DJANGO_SETTINGS_MODULE", "blindrun.settings")
application = get_wsgi_application()
require_safe_production_settings()
# For files from S3, which cannot be sent with sendfile. The default is 4 KB.
FileResponse.block_size = 1 << 20
# Import every view, and compile the routes and the most requested templates, before the server forks. Otherwise each
# thread that gets one of a process's first requests repeats that work.
for resolver in (get_resolver(), get_resolver().namespace_dict["api"][1]):
    resolver.reverse_dict  # noqa: B018
for name in ("base", "task_base", "home", "task", "results/leaderboard_base", "results/leaderboard"):
    get_template(f"{name}.html")
# Otherwise a request would occasionally wait while the garbage collector scans every imported object.
gc.freeze()
