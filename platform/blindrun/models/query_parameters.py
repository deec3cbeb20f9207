"""Queries with more parameters than PostgreSQL's protocol can bind, such as `pk__in` with 100,000 IDs."""

from collections.abc import Callable
from typing import Any

from django.db.backends.signals import connection_created
from django.dispatch import receiver


def _inline_excess_parameters(
    execute: Callable[..., Any], sql: str, params: Any, many: bool, context: dict[str, Any]
) -> Any:
    """Execute `sql`, with `params` as quoted literals if there are more than the server can bind."""
    connection = context["connection"]
    if params and not many and len(params) > connection.features.max_query_params:
        sql, params = connection.ops.compose_sql(sql, params), None
    return execute(sql, params, many, context)


@receiver(connection_created)
def add_execute_wrapper(connection: Any, **_: object) -> None:
    uses_server_side_binding = connection.vendor == "postgresql" and connection.features.uses_server_side_binding
    if uses_server_side_binding and _inline_excess_parameters not in connection.execute_wrappers:
        # At index 0, because a surrounding `connection.execute_wrapper` block removes the last element when it ends.
        connection.execute_wrappers.insert(0, _inline_excess_parameters)
