"""A database dump in JSON Lines, the same for SQLite and PostgreSQL: for each table, a header and then its rows."""

import base64
import json
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from datetime import date
from typing import IO, Any

from django.apps.registry import Apps
from django.core.management.color import no_style
from django.db import connection, models, transaction

from blindrun_runners.errors import RunnerError

# Migration recreates the first two. A preparation is unusable without its files in the scratch directory.
# The responses to forms are kept for minutes only.
EXCLUDED_MODELS = ("auth.", "contenttypes.", "blindrun.preparation", "blindrun.formrequest")
BATCH_BYTES = 1 << 20


def get_dumped_models(apps: Apps) -> dict[str, type[models.Model]]:
    """Return the models of `apps` that a dump contains, by label."""
    models_by_label = {model._meta.label_lower: model for model in apps.get_models(include_auto_created=True)}
    return {
        label: model
        for label, model in models_by_label.items()
        if not label.startswith(EXCLUDED_MODELS) and not model._meta.proxy
    }


@contextmanager
def open_snapshot() -> Iterator[None]:
    """Run the block in a transaction whose queries all see one snapshot, and which blocks no writer."""
    database: Any = connection
    database.ensure_connection()
    previous_mode = getattr(database, "transaction_mode", None)
    database.transaction_mode = "DEFERRED"
    try:
        with transaction.atomic():
            if database.vendor == "postgresql":
                database.cursor().execute("SET TRANSACTION ISOLATION LEVEL REPEATABLE READ, READ ONLY")
            yield
    finally:
        database.transaction_mode = previous_mode


def _encode_value(value: Any) -> str:
    """Encode `value` for JSON. Django truncates microseconds, which can decide the order of submissions."""
    if isinstance(value, bytes | memoryview):
        return base64.b64encode(value).decode()
    return value.isoformat() if isinstance(value, date) else str(value)


def dump_tables(apps: Apps, stream: IO[str]) -> dict[str, int]:
    """Write all tables to `stream`, and return the row count of each."""
    row_counts, encode = {}, json.JSONEncoder(default=_encode_value).encode
    for label, model in get_dumped_models(apps).items():
        columns = [field.attname for field in model._meta.fields]
        stream.write(encode({"table": label, "columns": columns}) + "\n")
        row_counts[label] = 0
        for row in model._base_manager.order_by("pk").values_list(*columns).iterator(chunk_size=50):
            stream.write(encode(row) + "\n")
            row_counts[label] += 1
    return row_counts


def load_tables(apps: Apps, lines: Iterable[str], row_counts: dict[str, int]) -> None:
    """Replace all rows with those in `lines` in one transaction, and verify `row_counts`.

    It uses SQL, because saving a model would overwrite its automatic timestamps.
    """
    models_by_label, quote = get_dumped_models(apps), connection.ops.quote_name
    with transaction.atomic(), connection.cursor() as cursor:
        for model in models_by_label.values():
            cursor.execute(f"DELETE FROM {quote(model._meta.db_table)}")
        for header, rows in _read_batches(lines):
            table = models_by_label.get(header["table"])
            fields = {field.attname: field for field in table._meta.fields} if table else {}
            if table is None or set(fields) != set(header["columns"]):
                raise RunnerError(
                    f"The backup's table {header['table']} does not match the schema. Use the version that wrote it."
                )
            column_fields = [fields[name] for name in header["columns"]]
            columns = ", ".join(quote(str(field.column)) for field in column_fields)
            insert = f"INSERT INTO {quote(table._meta.db_table)} ({columns}) VALUES ({', '.join(['%s'] * len(fields))})"
            cursor.executemany(insert, [list(map(_convert_value, column_fields, row, strict=True)) for row in rows])
        for statement in connection.ops.sequence_reset_sql(no_style(), list(models_by_label.values())):
            cursor.execute(statement)
        if {label: model._base_manager.count() for label, model in models_by_label.items()} != row_counts:
            raise RunnerError(
                "The restored tables do not have the backup's row counts, so the restore was rolled back."
            )


def _convert_value(field: models.Field, value: Any) -> Any:
    return field.get_db_prep_save(field.to_python(value), connection)


def _read_batches(lines: Iterable[str]) -> Iterator[tuple[dict[str, Any], list[Any]]]:
    """Yield each table's header with its rows, in batches of about BATCH_BYTES."""
    header: dict[str, Any] = {}
    rows: list[Any] = []
    batch_bytes = 0
    for line in lines:
        value = json.loads(line)
        if rows and (isinstance(value, dict) or batch_bytes > BATCH_BYTES):
            yield header, rows
            rows, batch_bytes = [], 0
        if isinstance(value, dict):
            header = value
        else:
            rows.append(value)
            batch_bytes += len(line)
    if rows:
        yield header, rows
