"""Alembic migrations of the schema `beacon`, with a version table of their own inside it."""

from pathlib import Path

from alembic import command
from alembic.config import Config
from alembic.util import CommandError
from sqlalchemy import Connection, NullPool, create_engine
from sqlalchemy.exc import DBAPIError

from beacon.errors import DatabaseError
from beacon.store.database import Database

_LOCK = 0x626561636F6E  # "beacon"


def upgrade(database: Database) -> None:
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
            _upgrade_alone(transaction)
    except DBAPIError as error:
        raise DatabaseError(f"can't migrate: {str(error.orig).splitlines()[0]}") from error
    except CommandError as error:
        raise DatabaseError(f"can't migrate: {error}. Is the schema from a later Beacon?") from error


def _upgrade_alone(transaction: Connection) -> None:
    transaction.exec_driver_sql(f"SELECT pg_advisory_xact_lock({_LOCK})")
    # Looked up first, since even IF NOT EXISTS needs the right to create schemas.
    if not transaction.exec_driver_sql("SELECT 1 FROM pg_namespace WHERE nspname = 'beacon'").scalar():
        transaction.exec_driver_sql("CREATE SCHEMA beacon")
    config = Config(attributes={"connection": transaction})
    config.set_main_option("script_location", str(Path(__file__).parent).replace("%", "%%"))
    command.upgrade(config, "head")
