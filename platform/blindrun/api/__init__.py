"""The HTTP API under /api/: one router for each module of operations."""

from ninja import NinjaAPI

from blindrun.api import (
    account,
    approvals,
    baselines,
    code,
    data,
    data_versions,
    deletion,
    editions,
    endpoints,
    images,
    organiser,
    questions,
    registrations,
    results,
    results_versions,
    submissions,
    systems,
    tasks,
    team_models,
    teams,
    usage,
    workers,
)
from blindrun.api.errors import register_exception_handlers
from blindrun.api.upload_policy import copy_upload_policies

api = NinjaAPI(title="Blindrun", version="1", urls_namespace="api", docs_url=None)
register_exception_handlers(api)
api.add_router("worker", workers.router)
routers = [
    module.router
    for module in (account, tasks, data, teams, approvals, submissions, images, code, results, baselines, usage)
]
routers += [editions.router, endpoints.router, results_versions.router, systems.router, team_models.router]
routers += [questions.router, registrations.router]
routers.append(data_versions.router)
routers += [deletion.router]
routers += organiser.routers
for router in routers:
    api.add_router("", router)
api_urls = api.urls
copy_upload_policies([workers.router, *routers], api_urls[0])
