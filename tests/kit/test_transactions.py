import asyncio
import subprocess
import sys
from contextlib import suppress

import psycopg
import psycopg2
import pytest
from flask import Flask
from flask_sqlalchemy import SQLAlchemy
from sqlalchemy import create_engine, text
from sqlalchemy.exc import IntegrityError
from sqlalchemy.ext.asyncio import AsyncSession, create_async_engine
from sqlalchemy.orm import Session, scoped_session, sessionmaker

from beacon import InvalidRequest, NotificationPreference
from tests.kit.conftest import request


@pytest.fixture
def kit(beacon_kit):
    return beacon_kit


def keys(kit):
    return [each.key for each in kit.sent()]


def use_savepoints(kit, holder, savepoint):
    kit.beacon.send(holder, request("outer"))
    with savepoint():
        kit.beacon.send(holder, request("released"))
    with suppress(KeyError), savepoint():
        with savepoint():
            kit.beacon.send(holder, request("undone"))
        raise KeyError
    assert kit.beacon.send(holder, request("outer")).duplicate
    assert keys(kit) == []
    holder.commit()
    kit.beacon.send(holder, request("again"))
    holder.rollback()
    assert keys(kit) == ["outer", "released"]
    assert not kit.beacon.send(holder, request("again")).duplicate
    holder.close()
    assert keys(kit) == ["outer", "released"]


@pytest.mark.parametrize("hold", [Session, lambda e: scoped_session(sessionmaker(e)), lambda e: e.connect()])
def test_sqlalchemy_is_followed_through_savepoints(kit, sqlite, hold):
    holder = hold(sqlite)
    use_savepoints(kit, holder, holder.begin_nested)


def test_a_session_in_a_savepoint_fixture_is_followed(kit, sqlite):
    with sqlite.connect() as connection, connection.begin() as never_committed:
        session = Session(connection, join_transaction_mode="create_savepoint")
        use_savepoints(kit, session, session.begin_nested)
        never_committed.rollback()


def test_psycopg_is_followed_through_savepoints(kit, postgres):
    connection = psycopg.connect(postgres.url)
    use_savepoints(kit, connection, connection.transaction)


def test_psycopg2_is_followed(kit, postgres):
    connection = psycopg2.connect(postgres.url)
    for key, end in (("undone", connection.rollback), ("kept", connection.commit)):
        kit.beacon.send(connection, request(key))
        end()
    connection.close()
    assert keys(kit) == ["kept"]


def test_a_bare_connection_may_be_declared_never_to_commit(kit, postgres):
    with psycopg.connect(postgres.url) as connection, connection.transaction(force_rollback=True):
        kit.never_commits(connection)
        for key in ("kept", "undone"):
            with connection.transaction(force_rollback=key == "undone"):
                kit.beacon.send(connection, request(key))
        assert keys(kit) == ["kept"]


@pytest.mark.parametrize("hold", [Session, lambda engine: engine.connect()])
def test_a_commit_that_fails_sends_nothing(kit, postgres, hold):
    engine = create_engine(postgres.url.replace("postgresql:", "postgresql+psycopg:"))
    with hold(engine) as holder:
        holder.execute(text("CREATE TEMP TABLE t (n int UNIQUE DEFERRABLE INITIALLY DEFERRED)"))
        holder.execute(text("INSERT INTO t VALUES (1), (1)"))
        kit.beacon.send(holder, request())
        with pytest.raises(IntegrityError):
            holder.commit()
    engine.dispose()
    assert keys(kit) == []


def test_the_async_forms_are_followed(kit, postgres):
    async def main():
        engine = create_async_engine(postgres.url.replace("postgresql:", "postgresql+psycopg:"))
        holders = [
            AsyncSession(engine),
            await engine.connect(),
            await psycopg.AsyncConnection.connect(postgres.url),
        ]
        for number, holder in enumerate(holders):
            with pytest.raises(InvalidRequest, match="send_async"):
                kit.beacon.send(holder, request())
            await kit.beacon.send_async(holder, request("undone"))
            await holder.rollback()
            await kit.beacon.send_async(holder, request(number))
            assert len(keys(kit)) == number
            await holder.commit()
            await holder.close()
        await engine.dispose()

    asyncio.run(main())
    assert keys(kit) == ["0", "1", "2"]


def test_what_holds_no_transaction_is_refused_as_in_production(kit, sqlite):
    with pytest.raises(InvalidRequest, match="holds no transaction"):
        kit.beacon.send(sqlite, request())


def test_django_is_followed_in_both_kinds_of_test_case():
    command = [sys.executable, "-m", "tests.kit.django_cases"]
    done = subprocess.run(command, capture_output=True, text=True, cwd=__file__.rpartition("tests")[0])
    assert (done.returncode, "Ran 2 tests" in done.stderr) == (0, True), done.stderr


def test_a_resolver_sees_the_tests_own_flask_sqlalchemy_database(kit, users):
    app, db = Flask(__name__), SQLAlchemy()
    app.config["SQLALCHEMY_DATABASE_URI"] = "sqlite://"
    db.init_app(app)
    kit.use_app(app)
    users.resolve = lambda user_id: NotificationPreference(
        user_id=user_id, phone=db.session.scalar(text("SELECT phone FROM users"))
    )
    with app.app_context():
        db.session.execute(text("CREATE TABLE users AS SELECT '+14155550199' AS phone"))
        kit.beacon.send(db.session, request("kept"))
        db.session.commit()
        kit.beacon.send(db.session, request("forgotten"))
    assert kit.assert_sent(times=1, to="+14155550199").key == "kept"
