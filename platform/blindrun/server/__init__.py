"""The site's processes: the supervisor, the gunicorn web server and the background job process."""
