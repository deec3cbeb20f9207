"""The roles that may use each route. A new route must be listed here before the safety tests pass."""

import re

from django.contrib.admindocs.views import simplify_regex
from django.urls import get_resolver

TASK, API_TASK = "tasks/<slug>/", "api/tasks/<slug>"


def prefix_paths(prefix, paths):
    """Return `prefix` joined with each of the whitespace-separated `paths`. "." stands for `prefix` itself."""
    return [prefix + path.strip(".") for path in paths.split()]


# The content may still depend on the user.
PUBLIC = [
    *prefix_paths("", "invitations/<token>/"),
    *prefix_paths(TASK, "questions/ questions/<pk>/"),
    *prefix_paths(API_TASK, "/questions /questions/<id>"),
    *prefix_paths(API_TASK, "/data-versions"),
    *prefix_paths("", "privacy/ imprint/ api/legal/<legal_page>"),
    *prefix_paths("", ". health/live health/ready runs/<pk>/ runs/<pk>/compare/ client/<name>"),
    *prefix_paths(TASK, ". figures/<digest> pages/<pk>/ phases/<pk>/ leaderboard/ leaderboard/progress/ data/"),
    *prefix_paths(TASK, "baselines/ baselines/<name>/"),
    *prefix_paths("", "tasks/<slug>/systems/ systems/<system_key>/ systems/<system_key>/<file_name>"),
    *prefix_paths("api/", "tasks/<slug>/systems systems/<system_key> systems/<system_key>/<file_name>"),
    *prefix_paths("results/<version_key>/", ". <file_name>"),
    *prefix_paths("api/", "tasks/<slug>/results results/<version_key> results/<version_key>/<file_name>"),
    *prefix_paths("api/", ". openapi.json tasks runs/<id> runs/<a>/compare/<b>"),
    *prefix_paths(API_TASK, ". /announcements /leaderboard /baseline-results /baseline-results/<name>"),
    *prefix_paths(
        "accounts/",
        """login/ logout/ inactive/ signup/ confirm-email/ confirm-email/<key>/ login/code/confirm/ password/reset/
        password/reset/done/ password/reset/key/done/ password/reset/key/<uidb36>-<key>/ 3rdparty/login/cancelled/
        3rdparty/login/error/ 3rdparty/signup/ social/login/cancelled/ social/login/error/ social/signup/
        social/connections/ oidc/<provider_id>/login/ oidc/<provider_id>/login/callback/ oidc/<provider_id>/logout/
        oidc/<provider_id>/logout/callback/ oidc/<provider_id>/logout/backchannel/""",
    ),
]
# These act on the caller's own account or team, whichever that is.
AUTHENTICATED = [
    *prefix_paths(TASK, "questions/new/ questions/subscription/ questions/<pk>/reply/ team/registration/"),
    *prefix_paths(API_TASK, "/questions/<id>/replies /question-subscription"),
    *prefix_paths("", "account/export/ account/delete/ api/me/export api/me/deletion"),
    *prefix_paths("account/", ". tokens/ tokens/<pk>/revoke/"),
    *prefix_paths(TASK + "data/", "train.zip starter-kit.zip bundle.zip <name>/inputs.zip <name>/truth.zip"),
    *prefix_paths(TASK + "team/", ". settings/ invite/ invitations/<pk>/withdraw/ terms/ leave/"),
    *prefix_paths(TASK + "team/", "usage/ usage/delete-unused/ submissions/<pk>/delete-files/"),
    *prefix_paths(TASK + "team/", "models/ models/<model>/delete/"),
    *prefix_paths(API_TASK + "/team", "/models /models/<model> /models/<model>/archive /model-uploads/<sha256>"),
    *prefix_paths(TASK, "submit/"),
    *prefix_paths("api/", "me tokens tokens/<id> invitations/<token>"),
    *prefix_paths(API_TASK + "/data/", "train.zip starter-kit.zip bundle.zip <split>/inputs.zip <split>/truth.zip"),
    *prefix_paths(API_TASK + "/team", ". /usage /unused-files /leave /terms /invitations /invitations/<id>"),
    *prefix_paths(API_TASK, "/code /runtimes"),
    *prefix_paths("api/runtimes/<name>", ". /parts/<digest>"),
    *prefix_paths(API_TASK, "/admission /submissions /predictions /images /images/<sha256> /runs"),
    *prefix_paths(
        "accounts/",
        """email/ password/change/ password/set/ 3rdparty/ reauthenticate/ reauthenticate/code/
        reauthenticate/code/confirm/""",
    ),
]
OWNER = [
    *prefix_paths("", "tasks/<slug>/posts/<pk>/delete/ api/tasks/<slug>/posts/<id>"),
    *prefix_paths("submissions/<pk>/", "details/ system/ system/<file_name> withdraw/"),
    *prefix_paths("api/submissions/<id>", "/details /system /system/<file_name> /publication"),
    *prefix_paths("submissions/<pk>/", ". cancel/ final/"),
    *prefix_paths("", "runs/<pk>/output api/runs/<id>/output api/runs/<id>/log"),
    *prefix_paths("api/submissions/<id>", ". /cancel /final /files"),
]
ORGANISER = [
    *prefix_paths(
        API_TASK + "/organise/",
        """settings published organisers organisers/remove log pages pages/<id> announcements announcements/<id>
        phases phases/<id> phases/<id>/release phases/<id>/publication data data/<split> data/<split>/downloads
        data/<split>/truth data/<split>/retire teams runs/rerun-faulted runs/refund-faulted hardest export
        export/<id>/files/<name> export/frozen/<id> export/jobs export/jobs/<id> export/jobs/<id>/archive""",
    ),
    *prefix_paths(API_TASK + "/organise/teams/<id>", ". /disqualification /members/remove /limits /extension /grants"),
    *prefix_paths(
        API_TASK + "/organise/runs/<id>/", "predictions stop rerun reveal-scores reveal-log baseline disqualification"
    ),
    *prefix_paths(TASK + "organise/", "export/<pk>/predictions/"),
    *prefix_paths(API_TASK, "/registrations /registrations/<name> /blocked-authors"),
    *prefix_paths(TASK + "organise/", "registrations/<name> blocked-authors/<pk>/unblock/"),
    *prefix_paths(TASK + "organise/posts/<pk>/", ". publish/ unpublish/ close/ reopen/ block-author/"),
    *prefix_paths(TASK + "organise/participation/", ". new-question/"),
    *prefix_paths(TASK + "organise/participation/questions/<key>/", ". move-up/ remove/"),
    *prefix_paths(API_TASK, "/training-data /data-versions/<number>/withdraw"),
    *prefix_paths(TASK + "organise/training-data/", ". <number>/withdraw/"),
    *prefix_paths(TASK + "organise/", "archive/ restore/ delete/"),
    *prefix_paths(TASK + "organise/data/<name>/", "archive/ restore/ delete/"),
    *prefix_paths(TASK + "organise/submissions/<pk>/", "archive/ restore/ delete/"),
    *prefix_paths(API_TASK, "/archival /deletion /splits/<split>/archival /splits/<split>/deletion"),
    *prefix_paths("api/submissions/<id>", "/archival /deletion"),
    *prefix_paths(API_TASK, "/editions /archived-runs"),
    *prefix_paths(TASK + "organise/", "editions/ phases/<pk>/versions/ results/<version_key>/withdraw/"),
    *prefix_paths("", "new-task/ new-task/upload/ uploads/<pk>/ uploads/<pk>/read/ uploads/<pk>/discard/"),
    *prefix_paths(API_TASK, "/bundle /baselines /endpoints /teams/waiting /teams/approve"),
    *prefix_paths(
        TASK + "organise/",
        """. publish/ unpublish/ log/ announcements/ announcements/<pk>/withdraw/ pages/ pages/new/ pages/<pk>/
        pages/<pk>/delete/ phases/new/ data/ baselines/ teams/ runs/ runs/rerun-faulted/ runs/refund-faulted/
        hardest/ export/ export/<pk>/files/<name>
        export/<pk>/freeze/ export/frozen/<pk>/""",
    ),
    *prefix_paths(
        TASK + "organise/settings/", ". registration/ limits/ resources/ endpoints/ organisers/ organisers/<pk>/remove/"
    ),
    *prefix_paths(TASK + "organise/settings/runtimes/", ". <name>/remove/"),
    *prefix_paths(API_TASK, "/runtimes/<name>"),
    *prefix_paths(TASK + "organise/phases/<pk>/", ". run-archived/ delete/ release/ publish/ withdraw/"),
    *prefix_paths(TASK + "organise/phases/<pk>/run-baselines/", ". <name>/"),
    *prefix_paths(TASK + "organise/data/<name>/", ". downloads/ truth/ retire/"),
    *prefix_paths(
        TASK + "organise/teams/<pk>/",
        """. approve/ disqualify/ reinstate/ limits/ members/<user_pk>/remove/ phases/<phase_pk>/extension/
        phases/<phase_pk>/grant/""",
    ),
    *prefix_paths(
        TASK + "organise/runs/<pk>/",
        ". predictions stop/ rerun/ reveal-scores/ reveal-log/ baseline/ disqualify/ reinstate/",
    ),
]
SEPARATE_CREDENTIALS = ["registry/token", "v2/", "v2/<path>", "metrics"]
ADMIN = [
    *prefix_paths("", "admin/legal/ admin/users/<pk>/delete/ api/admin/legal/<legal_page>"),
    *prefix_paths("", "admin/endpoints/ admin/endpoints/<name>/delete/ api/endpoints api/endpoints/<name>"),
    *prefix_paths("admin/", ". workers/ classes/ classes/<name>/delete/ usage/ usage/<pk>/"),
    *prefix_paths("admin/users/<pk>/", "approve/ withdraw/ promote/ demote/"),
    *prefix_paths("admin/workers/<pk>/", "drain/ resume/ revoke/"),
]
WORKER = [
    *prefix_paths("api/worker/", "reset claim erased endpoint-check"),
    *prefix_paths("api/worker/runs/<run>/attempts/<number>/", "heartbeat files/<digest> report fault"),
]

ALL_ROLES = {"anonymous", "non_member", "other_user", "owner", "organiser"}
ALLOWED_ROLES = {
    route: roles
    for routes, roles in [
        (PUBLIC, ALL_ROLES),
        (AUTHENTICATED, ALL_ROLES - {"anonymous"}),
        (OWNER, {"owner", "organiser"}),
        (ORGANISER, {"organiser"}),
        (ADMIN + WORKER + SEPARATE_CREDENTIALS, set()),
    ]
    for route in routes
}


def list_routes(patterns=None, prefix=""):
    for pattern in get_resolver().url_patterns if patterns is None else patterns:
        route = prefix + re.sub(r"<\w+:", "<", simplify_regex(str(pattern.pattern))).removeprefix("/")
        if hasattr(pattern, "url_patterns"):
            yield from list_routes(pattern.url_patterns, route)
        else:
            yield route
