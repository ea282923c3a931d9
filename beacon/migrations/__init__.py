"""Alembic migrations of the schema `beacon`, with a version table of their own inside it."""

import io
import math
from pathlib import Path

from alembic import command
from alembic.config import Config
from alembic.util import CommandError
from psycopg.errors import LockNotAvailable
from sqlalchemy import Connection, NullPool, create_engine
from sqlalchemy.exc import DBAPIError

from beacon.errors import DatabaseError
from beacon.store.database import Database

_LOCK = 0x626561636F6E  # "beacon"
# Looked up first, since even IF NOT EXISTS needs the right to create schemas.
_CREATE_SCHEMA = """DO $$ BEGIN
    IF to_regnamespace('beacon') IS NULL THEN CREATE SCHEMA beacon; END IF;
END $$"""

LOCK_TIMEOUT = 5.0
"""While a migration waits for a table, every `send` queues up behind it."""


def upgrade(database: Database, lock_timeout: float = LOCK_TIMEOUT) -> None:
    connection = database.connect()
    connection.autocommit = False
    if connection.info.server_version < 140000:
        connection.close()
        raise DatabaseError("Beacon needs PostgreSQL 14 or later")
    # READ COMMITTED, so that whoever waits for the lock then sees what its holder did.
    engine = create_engine(
        "postgresql+psycopg://",
        creator=lambda: connection,
        poolclass=NullPool,
        isolation_level="READ COMMITTED",
    )
    try:
        with engine.begin() as transaction:
            for statement in _preamble(lock_timeout):
                transaction.exec_driver_sql(statement)
            command.upgrade(_config(transaction), "head")
    except DBAPIError as error:
        if isinstance(error.orig, LockNotAvailable):
            raise DatabaseError(
                f"can't migrate: a transaction held one of Beacon's tables for over {lock_timeout:g}s. "
                "Nothing was changed: try again, or raise --lock-timeout"
            ) from error
        raise DatabaseError(f"can't migrate: {str(error.orig).splitlines()[0]}") from error
    except CommandError as error:
        raise DatabaseError(f"can't migrate: {error}. Is the schema from a later Beacon?") from error


def script(lock_timeout: float = LOCK_TIMEOUT) -> str:
    """The SQL that `upgrade` would run on a database without the schema, as one transaction."""
    config = _config(None)
    config.output_buffer = steps = io.StringIO()
    command.upgrade(config, "head", sql=True)
    return ";\n".join(["BEGIN", *_preamble(lock_timeout), f"\n{steps.getvalue()}COMMIT;"])


def _preamble(lock_timeout: float) -> list[str]:
    """Waiting for another migration holds nobody up, so the time-out starts after that."""
    return [
        f"SELECT pg_advisory_xact_lock({_LOCK})",
        f"SET LOCAL lock_timeout = {math.ceil(lock_timeout * 1000)}",
        _CREATE_SCHEMA,
    ]


def _config(connection: Connection | None) -> Config:
    config = Config(attributes={"connection": connection})
    config.set_main_option("script_location", str(Path(__file__).parent).replace("%", "%%"))
    return config
