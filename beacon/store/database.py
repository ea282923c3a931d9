"""Beacon's own connections. They keep no session state, so PgBouncer's transaction mode works."""

import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import psycopg
from msgspec import json
from psycopg.conninfo import conninfo_to_dict

from beacon.errors import ConfigError, DatabaseError, DatabaseUnavailable

_MAX_IDLE = 8
_CONNECTION_DEFAULTS = {
    "application_name": "beacon",
    "connect_timeout": 5,
    "keepalives_idle": 10,
    "keepalives_interval": 5,
    "keepalives_count": 3,
    "tcp_user_timeout": 30_000,
}
# Queue tables swing between empty and huge faster than their statistics do, so the planner is held to
# index look-ups. The idle time-out frees the locks of a worker that froze inside a transaction.
_BEGIN = """BEGIN ISOLATION LEVEL READ COMMITTED;
SET LOCAL enable_seqscan = off; SET LOCAL enable_bitmapscan = off;
SET LOCAL enable_hashjoin = off; SET LOCAL enable_mergejoin = off; SET LOCAL jit = off;
SET LOCAL idle_in_transaction_session_timeout = '10s'"""


class Transaction:
    def __init__(self, connection: psycopg.Connection[Any]) -> None:
        self.connection = connection

    def rows(self, statement: str, **arguments: object) -> list[Any]:
        return self.connection.execute(statement, arguments, binary=True).fetchall()

    def row(self, statement: str, **arguments: object) -> Any:
        """The first row, or None."""
        return self.connection.execute(statement, arguments, binary=True).fetchone()

    def run(self, statement: str, **arguments: object) -> int:
        """Returns how many rows were changed."""
        return self.connection.execute(statement, arguments).rowcount


def as_json(rows: object) -> str:
    """Many rows as one argument, for json_to_recordset. Bytes become base64."""
    return json.encode(rows).decode()


def id_array(ids: Sequence[int]) -> str:
    """Ids as an array's text, which is many times quicker to pass than a list."""
    return "{" + as_json(ids)[1:-1] + "}"


class Database:
    def __init__(self, url: str) -> None:
        try:
            self._options: dict[str, Any] = _CONNECTION_DEFAULTS | conninfo_to_dict(url)
        except psycopg.ProgrammingError:
            raise ConfigError(
                "database-url: write it as postgresql://user:password@host/name, with the password percent-encoded"
            ) from None
        self._idle: dict[int, list[psycopg.Connection[Any]]] = {}  # by process: a fork opens its own

    def connect(self) -> psycopg.Connection[Any]:
        try:
            return psycopg.connect(autocommit=True, prepare_threshold=None, **self._options)
        except psycopg.OperationalError as error:
            raise DatabaseUnavailable(
                f"can't connect to database-url: {str(error).splitlines()[0]}"
            ) from None

    @contextmanager
    def transaction(self) -> Iterator[Transaction]:
        with self._connection(_BEGIN) as connection:
            yield Transaction(connection)
            connection.execute("COMMIT")

    @contextmanager
    def autocommit(self) -> Iterator[Transaction]:
        """For one quick statement that needs no planner settings. It may meet a stale connection."""
        with self._connection(None) as connection:
            yield Transaction(connection)

    def close(self) -> None:
        for connection in self._idle.pop(os.getpid(), []):
            connection.close()

    @contextmanager
    def _connection(self, begin: str | None) -> Iterator[psycopg.Connection[Any]]:
        idle = self._idle.setdefault(os.getpid(), [])
        connection = None
        try:
            connection = self._reuse(idle, begin)
            if connection is None:
                connection = self.connect()
                if begin:
                    connection.execute(begin)
            yield connection
            if len(idle) < _MAX_IDLE:
                idle.append(connection)
                connection = None
        except (psycopg.errors.UndefinedTable, psycopg.errors.InvalidSchemaName):
            raise DatabaseError(
                "Beacon's tables are missing from this database: run `beacon migrate`"
            ) from None
        except psycopg.Error as error:
            if isinstance(error, psycopg.OperationalError) or (connection and connection.broken):
                raise DatabaseUnavailable(f"the database failed: {str(error).splitlines()[0]}") from None
            raise
        finally:
            if connection:
                connection.close()

    @staticmethod
    def _reuse(idle: list[psycopg.Connection[Any]], begin: str | None) -> psycopg.Connection[Any] | None:
        """An idle connection. BEGIN doubles as the check that the server hasn't dropped it."""
        while True:
            try:
                connection = idle.pop()
                if begin:
                    connection.execute(begin)
            except IndexError:
                return None
            except psycopg.Error:
                connection.close()
            else:
                return connection
