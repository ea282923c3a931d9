"""Run one statement in whatever holds the host's transaction, without flushing or committing."""

from collections.abc import Mapping, Sequence
from functools import cache
from typing import Any

from beacon.errors import InvalidRequest


def execute(holder: Any, statement: str, argument: str) -> Sequence[Sequence[Any]]:
    """`statement` has one `%s`, and returns rows."""
    if hasattr(holder, "run_sync") or hasattr(holder, "__aenter__"):
        raise InvalidRequest(f"{type(holder).__name__} is asynchronous: call `send` inside its `run_sync`")
    if hasattr(holder, "get_bind"):  # a Session or scoped_session; its connection never autoflushes
        holder = holder.connection()
    if hasattr(holder, "exec_driver_sql"):
        _require_postgres(holder.dialect.name)
        rows: Sequence[Any] = holder.execute(_sqlalchemy_text(statement), {"argument": argument}).all()
        return rows
    if not hasattr(holder, "cursor"):
        raise InvalidRequest(
            f"{type(holder).__name__} holds no transaction: pass a SQLAlchemy Session or Connection, "
            "a psycopg connection or Django's connection"
        )
    with _cursor(holder) as cursor:
        cursor.execute(statement, [argument])
        return [tuple(row.values()) if isinstance(row, Mapping) else row for row in cursor.fetchall()]


def _cursor(connection: Any) -> Any:
    if not hasattr(connection, "row_factory"):
        return connection.cursor()
    from psycopg.rows import tuple_row

    return connection.cursor(row_factory=tuple_row)


def _require_postgres(name: str) -> None:
    if name != "postgresql":
        raise InvalidRequest(f"Beacon needs PostgreSQL, and this connection is to {name}")


@cache
def _sqlalchemy_text(statement: str) -> Any:
    from sqlalchemy import text

    return text(statement.replace("%s", ":argument"))
