"""Makes the upload limits of API operations visible to the middleware."""

from collections.abc import Iterable

from django.urls import URLPattern, URLResolver
from ninja import Router

from blindrun.http.upload_policy import UploadPolicy, get_upload_policy


def copy_upload_policies(routers: Iterable[Router], patterns: Iterable[URLPattern | URLResolver]) -> None:
    """Copy the `accepts_upload` policy of each operation in `routers` to the Django views in `patterns`.

    ninja generates a view for each operation, and Django resolves every method of a path to the first of them, so
    all views of that path get the policy.
    """
    policy_by_url_name = {
        getattr(sibling, "url_name", sibling.view_func.__name__): policy
        for router in routers
        for path_view in router.path_operations.values()
        for operation in path_view.operations
        if (policy := get_upload_policy(operation.view_func)) != UploadPolicy()
        for sibling in path_view.operations
    }
    for pattern in patterns:
        if isinstance(pattern, URLPattern) and pattern.name in policy_by_url_name:
            vars(pattern.callback)["upload_policy"] = policy_by_url_name[pattern.name]
