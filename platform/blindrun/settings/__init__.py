"""Django settings: embedded defaults, each overridden by a BLINDRUN_* variable that docs/settings.md lists."""

import os
import platform
import shutil
from pathlib import Path
from urllib.parse import urlsplit

from django.core.exceptions import ImproperlyConfigured
from django.utils.csp import CSP

from blindrun.core.home import DEFAULT_HOME, create_home, get_embedded_broker_url, get_or_create_secret
from blindrun.core.logs import build_logging_config
from blindrun.settings.environment import Environment

env = Environment()

HOME = create_home(Path(env.str("HOME", str(DEFAULT_HOME))))
SITE_URL = env.str("SITE_URL", "http://127.0.0.1:8000").rstrip("/")
if urlsplit(SITE_URL).scheme not in ("http", "https") or not urlsplit(SITE_URL).hostname:
    raise ImproperlyConfigured("BLINDRUN_SITE_URL must be a URL such as https://tasks.example.org")
HTTPS = urlsplit(SITE_URL).scheme == "https"
SITE_URL = urlsplit(SITE_URL).geturl()
PRODUCTION = env.parse_boolean("PRODUCTION", HTTPS)
METRICS_TOKEN = env.str("METRICS_TOKEN", "")
SITE_NAME = env.str("SITE_NAME", "Blindrun")
BROKER_URL = env.str("BROKER_URL", get_embedded_broker_url(HOME))
WORKER_ARCHITECTURE = env.str("ARCHITECTURE", "arm64" if platform.machine() in ("arm64", "aarch64") else "amd64")
WEB_PROCESSES = env.int("WEB_PROCESSES", min(4, os.cpu_count() or 1))
LEASE_S = env.float("LEASE_S", 30)
TIMING_GRID = True  # see blindrun.access.timing_grid

# The registry's public URL (https://host), and the URL at which the site reaches it.
REGISTRY_URL = env.str("REGISTRY_URL", "").rstrip("/")
REGISTRY_INTERNAL_URL = env.str("REGISTRY_INTERNAL_URL", REGISTRY_URL).rstrip("/")
OTHER_REGISTRIES = env.list("OTHER_REGISTRIES", default=[])
# The only source of the packages in a requirements.txt: a URL, "none", or by default the index that uv uses.
PACKAGE_INDEX_URL = env.str("PACKAGE_INDEX_URL", "")
if PACKAGE_INDEX_URL not in ("", "none") and urlsplit(PACKAGE_INDEX_URL).scheme not in ("http", "https", "file"):
    raise ImproperlyConfigured(
        "BLINDRUN_PACKAGE_INDEX_URL must be none, or a URL such as https://packages.example.org/simple"
    )

MEGABYTE = 1 << 20
MAX_IMAGE_BYTES = env.int("MAX_IMAGE_MB", 30_000) * MEGABYTE
MAX_UNPACKED_IMAGE_BYTES = 2 * MAX_IMAGE_BYTES
MAX_MODEL_BYTES = env.int("MAX_MODEL_MB", 30_000) * MEGABYTE
# By default one team gets at most a fifth of the disk that holds the stored files.
_max_team_mb = 300_000 if env.str("S3_BUCKET", "") else min(300_000, shutil.disk_usage(HOME).total // 5 // MEGABYTE)
MAX_TEAM_BYTES = env.int("MAX_TEAM_MB", _max_team_mb) * MEGABYTE
MAX_ACCOUNT_BYTES = env.int("MAX_ACCOUNT_MB", 2 * MAX_TEAM_BYTES // MEGABYTE) * MEGABYTE
MAX_TEAM_WORKER_HOURS = env.float("MAX_TEAM_WORKER_HOURS", 6)
MAX_CODE_BYTES = env.int("MAX_CODE_MB", 200) * MEGABYTE
MAX_DEPENDENCY_BYTES = env.int("MAX_DEPENDENCY_MB", 10_000) * MEGABYTE
MAX_DATA_BYTES = env.int("MAX_DATA_MB", 4_000) * MEGABYTE
MAX_SUBMISSIONS_PER_DAY = env.int("MAX_SUBMISSIONS_PER_DAY", 200)
MAX_REQUESTS_PER_MINUTE = env.int("MAX_REQUESTS_PER_MINUTE", 12_000)
MAX_SCORING_MEMORY_MB = env.int("MAX_SCORING_MEMORY_MB", 2048)
MAX_SCORING_CPU_S = env.int("MAX_SCORING_CPU_S", 120)
SCORING_PROCESSES = env.int("SCORING_PROCESSES", 8)
SHARE_READS_ABOVE = env.int("SHARE_READS_ABOVE", 5)

SECRET_KEY = env.str("SECRET_KEY", "") or get_or_create_secret(HOME, "secret-key")
DEBUG = env.parse_boolean("DEBUG", False)
ALLOWED_HOSTS = [urlsplit(SITE_URL).hostname, "127.0.0.1", "localhost"]
if REGISTRY_URL:
    ALLOWED_HOSTS.append(urlsplit(REGISTRY_URL).hostname)
CSRF_TRUSTED_ORIGINS = [SITE_URL]
if HTTPS:
    SESSION_COOKIE_SECURE = CSRF_COOKIE_SECURE = True
    SECURE_PROXY_SSL_HEADER = ("HTTP_X_FORWARDED_PROTO", "https")
    SECURE_HSTS_SECONDS = 365 * 24 * 3600
    ALLAUTH_TRUSTED_PROXY_COUNT = 1
if HTTPS and PRODUCTION:
    SECURE_SSL_REDIRECT = SECURE_HSTS_INCLUDE_SUBDOMAINS = SECURE_HSTS_PRELOAD = True
    SECURE_REDIRECT_EXEMPT = ["^health/"]

if env.str("DATABASE_URL", ""):
    DATABASES = {"default": {**env.parse_database("DATABASE_URL"), "CONN_HEALTH_CHECKS": True}}
    # Prepared statements, because most of the server's time for a page would be spent planning its queries.
    _default_options = {"connect_timeout": 5, "server_side_binding": True, "prepare_threshold": 2}
    DATABASES["default"]["OPTIONS"] = _default_options | DATABASES["default"].get("OPTIONS", {})
else:
    DATABASES = {
        "default": {
            "ENGINE": "django.db.backends.sqlite3",
            "NAME": HOME / "database" / "blindrun.sqlite3",
            "OPTIONS": {"transaction_mode": "IMMEDIATE", "timeout": 30, "init_command": "PRAGMA journal_mode=WAL"},
        }
    }
DATABASES["default"]["CONN_MAX_AGE"] = 600

# The cache holds the rate limits' counters and the background job process's heartbeat. In the database, all hosts share
# them, and they survive a broker that is down or flushed.
_backend, _location = ("db.DatabaseCache", "cache") if PRODUCTION else ("filebased.FileBasedCache", HOME / "cache")
CACHES = {
    "default": {
        "BACKEND": f"django.core.cache.backends.{_backend}",
        "LOCATION": _location,
        "OPTIONS": {"MAX_ENTRIES": 50_000 if PRODUCTION else 2_000},
    }
}

# On the same file system as the stored files, so that storing an upload of several GB is a rename.
FILE_UPLOAD_TEMP_DIR = HOME / "scratch"
FILE_UPLOAD_HANDLERS = ["blindrun.storage.blobs.LockingUploadHandler"]
FILE_UPLOAD_PERMISSIONS = 0o600
STORAGES = {
    "default": {
        "BACKEND": "django.core.files.storage.FileSystemStorage",
        "OPTIONS": {"location": HOME / "files", "allow_overwrite": True},
    },
    "staticfiles": {"BACKEND": "django.contrib.staticfiles.storage.StaticFilesStorage"},
}
S3_ENDPOINT_URL = env.str("S3_ENDPOINT_URL", "")
if env.str("S3_BUCKET", "") or S3_ENDPOINT_URL:
    STORAGES["default"] = {
        "BACKEND": "blindrun.storage.s3.StreamingS3Storage",
        "OPTIONS": {
            "bucket_name": env.str("S3_BUCKET"),
            "location": env.str("S3_PREFIX", "").strip("/") or "files",
            "endpoint_url": S3_ENDPOINT_URL or None,
            "region_name": env.str("S3_REGION", "us-east-1"),
            "access_key": env.str("S3_ACCESS_KEY"),
            "secret_key": env.str("S3_SECRET_KEY"),
        },
    }
STATIC_URL = "/static/"
WHITENOISE_USE_FINDERS = True

INSTALLED_APPS = [
    "blindrun",
    "blindrun.operations",
    "django.contrib.auth",
    "django.contrib.contenttypes",
    "django.contrib.messages",
    "django.contrib.sessions",
    "django.contrib.staticfiles",
    "django.forms",
    "allauth",
    "allauth.account",
    "allauth.socialaccount",
    "allauth.socialaccount.providers.openid_connect",
]
MIDDLEWARE = [
    "blindrun.http.access_log.log_requests",
    "django.middleware.security.SecurityMiddleware",
    "whitenoise.middleware.WhiteNoiseMiddleware",
    "django.middleware.csp.ContentSecurityPolicyMiddleware",
    "blindrun.api.errors.convert_errors_to_json",
    "blindrun.http.service_unavailable.ServiceUnavailableMiddleware",
    "blindrun.http.not_found.NotFoundMiddleware",
    "blindrun.http.idempotency.RecordResponseMiddleware",
    "blindrun.http.blob_pins.hold_request_pins",
    "django.contrib.sessions.middleware.SessionMiddleware",
    "django.middleware.common.CommonMiddleware",
    "django.contrib.auth.middleware.AuthenticationMiddleware",
    "blindrun.http.rate_limit.RateLimitMiddleware",
    "blindrun.http.middleware.BodyLimitMiddleware",
    "blindrun.http.transfer_reservation.TransferReservationMiddleware",
    "django.middleware.csrf.CsrfViewMiddleware",
    "django.contrib.messages.middleware.MessageMiddleware",
    "django.middleware.clickjacking.XFrameOptionsMiddleware",
    "allauth.account.middleware.AccountMiddleware",
    "blindrun.http.idempotency.ReplayMiddleware",
    "blindrun.http.confirmation.ConfirmationMiddleware",
    "blindrun.http.response_cache.ResponseCacheMiddleware",
]
ROOT_URLCONF = "blindrun.urls"
WSGI_APPLICATION = "blindrun.wsgi.application"
FORM_RENDERER = "blindrun.web.forms.FormRenderer"
TEMPLATES = [
    {
        "BACKEND": "django.template.backends.django.DjangoTemplates",
        "APP_DIRS": True,
        "OPTIONS": {
            "builtins": ["blindrun.templatetags.blindrun"],
            "context_processors": [
                "django.template.context_processors.request",
                "django.contrib.auth.context_processors.auth",
                "django.contrib.messages.context_processors.messages",
            ],
        },
    }
]
TIME_ZONE = "UTC"
USE_I18N = False

HAS_EMAIL_URL = bool(env.str("EMAIL_URL", ""))
MAILERS = {
    "default": env.parse_mailer("EMAIL_URL")
    if HAS_EMAIL_URL
    else {"BACKEND": env.EMAIL_SCHEMES["filemail"], "OPTIONS": {"file_path": HOME / "mail"}}
}
DEFAULT_FROM_EMAIL = env.str("EMAIL_FROM", f"blindrun@{urlsplit(SITE_URL).hostname}")

AUTH_USER_MODEL = "blindrun.User"
AUTHENTICATION_BACKENDS = ["allauth.account.auth_backends.AuthenticationBackend"]
AUTH_PASSWORD_VALIDATORS = [
    {"NAME": "django.contrib.auth.password_validation.MinimumLengthValidator"},
    {"NAME": "django.contrib.auth.password_validation.CommonPasswordValidator"},
]
LOGIN_URL = "account_login"
LOGIN_REDIRECT_URL = "home"
ACCOUNT_ADAPTER = "blindrun.web.accounts.AccountAdapter"
ACCOUNT_LOGIN_METHODS = {"email"}
ACCOUNT_SIGNUP_FIELDS = ["email*", "password1*"]
ACCOUNT_USER_MODEL_USERNAME_FIELD = None
ACCOUNT_EMAIL_VERIFICATION = "mandatory" if HAS_EMAIL_URL else "optional"
ACCOUNT_LOGIN_ON_EMAIL_CONFIRMATION = True
# A whole class may sign up at once from one IP address. The limits for each account are allauth's defaults.
ACCOUNT_RATE_LIMITS = {
    "signup": "300/5m/ip",
    "login": "600/5m/ip",
    "login_failed": "200/5m/ip,5/5m/key",
    "reset_password": "100/5m/ip,5/m/key",
    "reset_password_from_key": "100/5m/ip",
}
ACCOUNT_EMAIL_SUBJECT_PREFIX = f"[{SITE_NAME}] "
OIDC_URL = env.str("OIDC_URL", "")
if OIDC_URL:
    _provider = {
        "provider_id": "sso",
        "name": env.str("OIDC_NAME", "your institution"),
        "client_id": env.str("OIDC_CLIENT_ID"),
        "secret": env.str("OIDC_CLIENT_SECRET"),
        "settings": {"server_url": OIDC_URL},
    }
    SOCIALACCOUNT_PROVIDERS = {"openid_connect": {"OAUTH_PKCE_ENABLED": True, "APPS": [_provider]}}

# Signing in with OIDC redirects to the provider, and browsers check a form's redirects against form-action.
_oidc_origins = [f"{urlsplit(OIDC_URL).scheme}://{urlsplit(OIDC_URL).netloc}"] if urlsplit(OIDC_URL).netloc else []
SECURE_CSP = {
    "default-src": [CSP.NONE],
    "script-src": [CSP.SELF],
    "style-src": [CSP.SELF],
    "img-src": [CSP.SELF],
    "connect-src": [CSP.SELF],
    "base-uri": [CSP.NONE],
    "frame-ancestors": [CSP.NONE],
    "form-action": [CSP.SELF, *_oidc_origins],
}

LOG_FORMAT = env.str("LOG_FORMAT", "json" if PRODUCTION else "plain").lower()
LOGGING = build_logging_config(LOG_FORMAT)
