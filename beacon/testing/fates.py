"""Following a write in the host's transaction until that commits or rolls back."""

from collections.abc import Callable
from contextlib import ExitStack
from enum import Enum, auto
from typing import Any

import psycopg
from sqlalchemy import Connection, event
from sqlalchemy.orm import Session

from beacon import host_transaction

_MARKERS = "CREATE TEMPORARY TABLE IF NOT EXISTS beacon_marker (note text)"
# A row's xmin is the id of its savepoint, less the epoch.
_MARK = """INSERT INTO pg_temp.beacon_marker VALUES (%s)
RETURNING (pg_current_xact_id()::text::bigint >> 32 << 32) + xmin::text::bigint"""


class Fate(Enum):
    OPEN = auto()
    COMMITTED = auto()
    ROLLED_BACK = auto()


Ask = Callable[[], Fate]


def _unscoped(holder: Any) -> Any:
    """A scoped session's current session; anything else as it is."""
    return holder() if hasattr(holder, "get_bind") and hasattr(holder, "registry") else holder


def owner(holder: Any) -> Any:
    """The session or connection behind a proxy or an async form."""
    holder = _unscoped(holder)
    if hasattr(holder, "in_atomic_block"):
        from django.db import connections  # type: ignore[import-untyped, unused-ignore]

        return connections[holder.alias]
    return getattr(holder, "sync_session", None) or getattr(holder, "sync_connection", None) or holder


class Fates:
    """SQLAlchemy and Django tell of their transactions, on any database. With psycopg, the server is asked."""

    def __init__(self, cleanup: ExitStack) -> None:
        self._cleanup = cleanup
        self._followers: dict[Session | Connection, _Follower] = {}

    def follow(self, holder: Any) -> Ask:
        found = owner(holder)
        is_async = hasattr(holder, "run_sync") or hasattr(holder, "__aenter__")
        if isinstance(found, Session | Connection) and not is_async:
            return self._follow_sqlalchemy(found)
        if hasattr(found, "in_atomic_block"):
            return _follow_django(found)
        if hasattr(holder, "cursor") and not is_async:
            with holder.cursor() as cursor:
                cursor.execute(_MARKERS)
        return _follow_postgres(holder, host_transaction.execute(holder, _MARK, "")[0][0])

    async def follow_async(self, holder: Any) -> Ask:
        holder = _unscoped(holder)
        if hasattr(holder, "run_sync"):
            ask: Ask = await holder.run_sync(self.follow)
            return ask
        if isinstance(holder, psycopg.AsyncConnection):
            await holder.execute(_MARKERS)
        return _follow_postgres(holder, (await host_transaction.execute_async(holder, _MARK, ""))[0][0])

    def _follow_sqlalchemy(self, holder: Session | Connection) -> Ask:
        connection = holder.connection() if isinstance(holder, Session) else holder
        connection.exec_driver_sql("SELECT 1")  # it begins a transaction, or fails, as the INSERT would
        if getattr(connection.connection.dbapi_connection, "autocommit", None) is True:
            return lambda: Fate.COMMITTED
        if holder not in self._followers:
            kind = _SessionFollower if isinstance(holder, Session) else _ConnectionFollower
            self._followers[holder] = kind(holder, self._cleanup)
        return self._followers[holder].add()


class _Write:
    def __init__(self, transaction: object) -> None:
        self.transaction = transaction
        """The innermost open transaction or savepoint that holds it."""
        self.fate = Fate.OPEN


class _Follower:
    def __init__(self, holder: Any, cleanup: ExitStack) -> None:
        self._holder = holder
        self._cleanup = cleanup
        self._open: list[_Write] = []

    def add(self) -> Ask:
        self._open.append(write := _Write(self._innermost()))
        return lambda: write.fate

    def _innermost(self) -> Any:
        return self._holder.get_nested_transaction() or self._holder.get_transaction()

    def _listen(self, target: object, name: str, listener: Callable[..., None]) -> None:
        event.listen(target, name, listener)
        self._cleanup.callback(event.remove, target, name, listener)

    def _end(self, transaction: object, fate: Fate, parent: object = None) -> None:
        """A savepoint that is released leaves its writes to its parent."""
        for write in self._open:
            if write.transaction is transaction:
                if parent and fate is Fate.COMMITTED:
                    write.transaction = parent
                else:
                    write.fate = fate
        self._open = [write for write in self._open if write.fate is Fate.OPEN]


class _SessionFollower(_Follower):
    """The session's own commit counts, even where a fixture has made it a savepoint."""

    def __init__(self, holder: Any, cleanup: ExitStack) -> None:
        super().__init__(holder, cleanup)
        self._listen(holder, "after_commit", self._committed)
        self._listen(holder, "after_transaction_end", lambda _, ended: self._end(ended, Fate.ROLLED_BACK))

    def _committed(self, _: Session) -> None:
        transaction = self._innermost()
        self._end(transaction, Fate.COMMITTED, transaction.parent)


class _ConnectionFollower(_Follower):
    """A connection's events come before the deed, so a COMMIT that then fails is taken back."""

    def __init__(self, holder: Any, cleanup: ExitStack) -> None:
        super().__init__(holder, cleanup)
        self._committing: list[_Write] = []
        self._listen(holder, "release_savepoint", self._released)
        self._listen(holder, "rollback_savepoint", lambda *_: self._end(self._innermost(), Fate.ROLLED_BACK))
        self._listen(holder, "commit", lambda _: self._end_all(Fate.COMMITTED))
        self._listen(holder, "rollback", lambda _: self._end_all(Fate.ROLLED_BACK))
        self._listen(holder, "begin", lambda _: self._committing.clear())
        self._listen(holder.engine, "handle_error", self._failed)

    def _released(self, *_: object) -> None:
        savepoint = self._innermost()
        self._end(savepoint, Fate.COMMITTED, savepoint._previous_nested or self._holder.get_transaction())

    def _end_all(self, fate: Fate) -> None:
        self._committing, self._open = self._open, []
        for write in self._committing:
            write.fate = fate

    def _failed(self, context: Any) -> None:
        if context.connection is self._holder:
            for write in self._committing:
                write.fate = Fate.ROLLED_BACK


def _follow_django(connection: Any) -> Ask:
    """Django drops a commit hook with its savepoint. The atomic blocks of a TestCase count as no transaction."""
    with connection.cursor() as cursor:
        cursor.execute("SELECT 1")  # it fails where the INSERT would
    ran = []

    def hook() -> None:
        ran.append(True)

    def ask() -> Fate:
        if ran:
            return Fate.COMMITTED
        if not any(each[1] is hook for each in connection.run_on_commit):
            return Fate.ROLLED_BACK
        ended = all(block._from_testcase for block in connection.atomic_blocks)
        return Fate.COMMITTED if ended and not connection.needs_rollback else Fate.OPEN

    connection.on_commit(hook)
    return ask


def _follow_postgres(connection: Any, transaction_id: int) -> Ask:
    """It asks on a connection of its own, since the host's may be closed or asynchronous."""
    info = connection.info
    given = info.get_parameters() if hasattr(info, "get_parameters") else info.dsn_parameters
    parameters = {**given, "password": info.password}

    def ask() -> Fate:
        with psycopg.connect(**parameters) as own:
            [(status,)] = own.execute("SELECT pg_xact_status(%s::text::xid8)", [transaction_id])
        return {"committed": Fate.COMMITTED, "in progress": Fate.OPEN}.get(status, Fate.ROLLED_BACK)

    return ask
