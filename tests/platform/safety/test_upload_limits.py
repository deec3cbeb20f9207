"""Which routes accept a large request body, and who may send it."""

import re

from django.urls import resolve

from blindrun.http.upload_policy import UploadPolicy, get_upload_policy
from tests.platform.safety.routes import list_routes

ORGANISER_UPLOAD = UploadPolicy("MAX_DATA_BYTES", "organiser")
EXPECTED_POLICIES = {
    "tasks/<slug>/submit/": UploadPolicy("MAX_IMAGE_BYTES", "team"),
    "new-task/": ORGANISER_UPLOAD,
    "new-task/upload/": ORGANISER_UPLOAD,
    "uploads/<pk>/read/": ORGANISER_UPLOAD,
    "tasks/<slug>/organise/data/": ORGANISER_UPLOAD,
    "tasks/<slug>/organise/data/<name>/truth/": ORGANISER_UPLOAD,
    "tasks/<slug>/organise/editions/": ORGANISER_UPLOAD,
    "api/tasks/<slug>/editions": UploadPolicy("MAX_DATA_BYTES"),
    "tasks/<slug>/organise/settings/runtimes/": UploadPolicy("MAX_IMAGE_BYTES", "organiser"),
    "api/tasks/<slug>/runtimes/<name>": UploadPolicy("MAX_IMAGE_BYTES"),
    "api/tasks/<slug>/code": UploadPolicy("MAX_CODE_BYTES", "team"),
    "api/tasks/<slug>/organise/data/<split>": UploadPolicy("MAX_DATA_BYTES"),
    "api/tasks/<slug>/organise/data/<split>/truth": UploadPolicy("MAX_DATA_BYTES"),
    "api/tasks/<slug>/training-data": UploadPolicy("MAX_DATA_BYTES"),
    "tasks/<slug>/organise/training-data/": ORGANISER_UPLOAD,
    "api/tasks": UploadPolicy("MAX_DATA_BYTES"),
    "api/tasks/<slug>/bundle": UploadPolicy("MAX_DATA_BYTES"),
    "api/tasks/<slug>/predictions": UploadPolicy("MAX_DATA_BYTES", "team"),
    "api/tasks/<slug>/images/<sha256>": UploadPolicy("MAX_IMAGE_BYTES"),
    "tasks/<slug>/team/models/": UploadPolicy("MAX_MODEL_BYTES", "team"),
    "api/tasks/<slug>/team/model-uploads/<sha256>": UploadPolicy("MAX_MODEL_BYTES"),
    "api/worker/runs/<run>/attempts/<number>/report": UploadPolicy("MAX_IMAGE_BYTES"),
    "v2/": UploadPolicy("MAX_IMAGE_BYTES"),
    "v2/<path>": UploadPolicy("MAX_IMAGE_BYTES"),
}


def test_only_expected_routes_accept_uploads():
    policies = {route: get_upload_policy(resolve("/" + re.sub(r"<\w+>", "1", route)).func) for route in list_routes()}
    assert {route: policy for route, policy in policies.items() if policy != UploadPolicy()} == EXPECTED_POLICIES
