"""Run one statement in whatever holds the host's transaction, without flushing or committing."""

from collections.abc import Sequence
from inspect import iscoroutinefunction
from typing import Any, Protocol

from beacon.errors import InvalidRequest


class Writer(Protocol):
    """This module is one."""

    def execute(self, holder: Any, statement: str, argument: str) -> Sequence[Sequence[Any]]: ...

    async def execute_async(self, holder: Any, statement: str, argument: str) -> Sequence[Sequence[Any]]: ...


async def execute_async(holder: Any, statement: str, argument: str) -> Sequence[Sequence[Any]]:
    if hasattr(holder, "get_bind") and hasattr(holder, "registry"):  # an async_scoped_session
        holder = holder()
    if hasattr(holder, "run_sync"):
        rows: Sequence[Sequence[Any]] = await holder.run_sync(execute, statement, argument)
        return rows
    if not (hasattr(holder, "__aenter__") and hasattr(holder, "cursor") and hasattr(holder, "pgconn")):
        raise InvalidRequest(
            f"{type(holder).__name__} holds no async transaction: pass SQLAlchemy's AsyncSession or "
            "AsyncConnection, or psycopg's AsyncConnection"
        )
    async with _cursor(holder) as cursor:
        await cursor.execute(statement, [argument])
        return list(await cursor.fetchall())


def execute(holder: Any, statement: str, argument: str) -> Sequence[Sequence[Any]]:
    """`statement` has one `%s`, and returns rows."""
    if hasattr(holder, "__aenter__") or (hasattr(holder, "registry") and iscoroutinefunction(holder.commit)):
        raise InvalidRequest(f"{type(holder).__name__} is asynchronous: use `await beacon.send_async(...)`")
    if hasattr(holder, "get_bind"):  # a Session or scoped_session; its connection never autoflushes
        holder = holder.connection()
    if hasattr(holder, "exec_driver_sql"):
        _require_postgres(holder.dialect.name)
        if holder.dialect.paramstyle == "numeric_dollar":  # asyncpg
            statement = statement.replace("%s", "$1")
        rows: Sequence[Any] = holder.exec_driver_sql(statement, (argument,)).fetchall()
        return rows
    if not hasattr(holder, "cursor"):
        raise InvalidRequest(
            f"{type(holder).__name__} holds no transaction: pass a SQLAlchemy Session or Connection, "
            "a psycopg connection or Django's connection"
        )
    _require_postgres(getattr(holder, "vendor", "postgresql"))  # Django's word for it
    with _cursor(holder) as cursor:
        cursor.execute(statement, [argument])
        rows = cursor.fetchall()
    # psycopg2's cursors may be set to give mappings.
    return [tuple(row.values()) for row in rows] if rows and isinstance(rows[0], dict) else rows


def _cursor(connection: Any) -> Any:
    """One that gives tuples, whatever rows the host has asked psycopg for."""
    if not hasattr(connection, "row_factory"):
        return connection.cursor()
    from psycopg.rows import tuple_row

    return connection.cursor(row_factory=tuple_row)


def _require_postgres(name: str) -> None:
    if name != "postgresql":
        raise InvalidRequest(f"Beacon needs PostgreSQL, and this connection is to {name}")
