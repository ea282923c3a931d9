"""`send` is one INSERT in whatever holds the host's transaction."""

import asyncio
from contextlib import closing, contextmanager
from datetime import datetime

import psycopg
import psycopg2
import pytest
from psycopg import rows
from psycopg2.extras import RealDictCursor
from sqlalchemy import NullPool, create_engine, event
from sqlalchemy.orm import DeclarativeBase, Mapped, Session, mapped_column, scoped_session, sessionmaker

from beacon import Beacon, InvalidRequest, NotificationRequest, Recipient, Status
from tests.system import unique


def engine(system, driver):
    return create_engine(
        system.database_url.replace("postgresql:", f"postgresql+{driver}:"), poolclass=NullPool
    )


HOSTS = {
    "Session": lambda system: Session(system.engine),
    "scoped_session": lambda system: scoped_session(sessionmaker(system.engine)),
    "Connection": lambda system: system.engine.connect(),
    "Session on psycopg2": lambda system: Session(engine(system, "psycopg2")),
    "psycopg": lambda system: system.connect(),
    "psycopg with dict_row": lambda system: system.connect(row_factory=rows.dict_row),
    "psycopg with scalar_row": lambda system: system.connect(row_factory=rows.scalar_row),
    "psycopg with ClientCursor": lambda system: system.connect(cursor_factory=psycopg.ClientCursor),
    "psycopg2": lambda system: psycopg2.connect(system.database_url),
    "psycopg2 with RealDictCursor": lambda system: psycopg2.connect(
        system.database_url, cursor_factory=RealDictCursor
    ),
}


class Base(DeclarativeBase):
    pass


class Unsaved(Base):
    """It has no table, so a flush would fail."""

    __tablename__ = "unsaved"
    id: Mapped[int] = mapped_column(primary_key=True)


@contextmanager
def watched_session(system):
    """A session, and the statements that it has run."""
    statements = []
    with system.engine.connect() as connection, Session(connection) as session:
        event.listen(connection, "before_cursor_execute", lambda *call: statements.append(call[2]))
        yield session, statements


@pytest.mark.parametrize("host", HOSTS)
def test_only_a_commit_keeps_a_notification_and_a_rollback_frees_its_key(still, host):
    request = still.request(unique("100% :é\\'\"😀"), user_id="u1")
    key = request.idempotency_key
    with closing(HOSTS[host](still)) as holder:
        still.beacon.send(holder, request)
        holder.rollback()
        response = still.beacon.send(holder, request)
        assert (response.status, response.duplicate) == (Status.CREATED, False)
        assert still.beacon.status(key) is None
        holder.commit()
        assert still.sql("SELECT id::text FROM beacon.outbox WHERE key = %s", key) == [(response.id,)]
        assert still.beacon.send(holder, request).duplicate is True


def test_many_requests_are_one_statement_with_no_flush_and_no_other_connection(still):
    beacon = Beacon(still.settings | {"database-url": "dbname=unused", "broker-url": None})
    requests = [still.request(user_id=n) for n in range(1000)]
    with watched_session(still) as (session, statements):
        session.add(pending := Unsaved(id=1))
        responses = beacon.send_many(session, iter([*requests, requests[0]]))
        assert beacon.send_many(session, []) == []
        assert pending in session.new
    assert [statement.split()[0] for statement in statements] == ["INSERT"]
    assert [response.duplicate for response in responses] == [False] * 1000 + [True]
    assert responses[0].id == responses[-1].id
    assert "database" not in vars(beacon)


def test_a_nested_transaction_counts_only_if_it_and_the_outermost_commit(still):
    kept, undone, lost = (still.request(user_id="u1") for _ in range(3))
    with Session(still.engine) as session:
        with session.begin_nested():
            still.beacon.send(session, lost)
        session.rollback()
        with session.begin_nested():
            still.beacon.send(session, kept)
        with session.begin_nested() as savepoint:
            still.beacon.send(session, undone)
            savepoint.rollback()
        assert still.beacon.status(kept.idempotency_key) is None
        session.commit()
    found = [bool(still.beacon.status(each.idempotency_key)) for each in (kept, undone, lost)]
    assert found == [True, False, False]


@pytest.mark.parametrize(
    ("fields", "problem"),
    [
        ({"idempotency_key": None}, "idempotency_key"),
        ({"idempotency_key": " "}, "idempotency_key"),
        ({"idempotency_key": "k" * 256}, "255"),
        ({"idempotency_key": "a\0b"}, "idempotency_key"),
        ({"user_id": "\ud800"}, "user_id"),
        ({"user_id": None}, "either user_id or to"),
        ({"user_id": None, "to": "+14155550123"}, "Recipient"),
        ({"type": "OPT"}, "unknown type OPT"),
        ({"type": "../otp"}, "type must be"),
        ({"priority": "urgent"}, "priority"),
        ({"channels": ["fax"]}, "channel"),
        ({"channels": 5}, "channels"),
        ({"channels": [["sms"]]}, "channels"),
        ({"scheduled_at": datetime(2030, 1, 1)}, "scheduled_at"),
        ({"context": {"file": b"bytes"}}, "context.file"),
        ({"context": {"text": "x" * 300_000}}, "limit"),
    ],
)
def test_a_bad_request_is_refused_before_any_sql(still, fields, problem):
    good = {"idempotency_key": unique(), "type": "OTP", "user_id": "u1"}
    with watched_session(still) as (session, statements), pytest.raises(InvalidRequest, match=problem):
        still.beacon.send_many(session, (NotificationRequest(**each) for each in (good, good | fields)))
    assert statements == []


@pytest.mark.parametrize(
    ("fields", "problem"),
    [
        ({"email": None}, "needs a phone"),
        ({"phone": "12"}, "phone"),
        ({"push_tokens": 5}, "push_tokens"),
        ({"push_tokens": [str(n) for n in range(101)]}, "at most 100"),
        ({"timezone": "Africa/Lagoss"}, "timezone"),
        ({"locale": "fr-" * 1000}, "locale"),
    ],
)
def test_a_bad_recipient_is_refused(fields, problem):
    with pytest.raises(InvalidRequest, match=problem):
        Recipient(**{"email": "ada@example.com"} | fields)


def test_what_holds_no_postgres_transaction_is_refused(still):
    request = still.request(user_id="u1")
    asynchronous = asyncio.run(psycopg.AsyncConnection.connect(still.database_url))
    with Session(create_engine("sqlite://", poolclass=NullPool)) as sqlite:
        for holder, problem in (
            (None, "holds no transaction"),
            (still.engine, "holds no transaction"),
            (sqlite, "needs PostgreSQL"),
            (asynchronous, "asynchronous"),
        ):
            with pytest.raises(InvalidRequest, match=problem):
                still.beacon.send(holder, request)
    asyncio.run(asynchronous.close())
