import subprocess

import psycopg
import pytest
import redis

from beacon.embedded import Postgres, ProcessError, Redis, programs


@pytest.fixture(scope="module", params=[None, "18"], ids=["default", "conda-forge"])
def server(request):
    with Postgres(version=request.param) as postgres:
        yield postgres


def value(url, query):
    with psycopg.connect(url) as connection:
        return connection.execute(query).fetchone()[0]


def test_postgres_is_durable_unicode_and_on_loopback(server):
    expected = {
        "fsync": "on",
        "synchronous_commit": "on",
        "server_encoding": "UTF8",
        "listen_addresses": "127.0.0.1",
        "max_connections": "300",
    }
    assert {name: value(server.url, f"SHOW {name}") for name in expected} == expected


def test_postgres_refuses_a_wrong_password(server):
    with pytest.raises(psycopg.OperationalError, match="password authentication failed"):
        psycopg.connect(server.url, password="wrong")


def test_postgres_recovers_committed_rows_after_a_crash(server):
    url = server.create_database()
    with psycopg.connect(url) as connection:
        connection.execute("CREATE TABLE kept AS SELECT 7 AS number")
    server.crash()
    with pytest.raises(psycopg.OperationalError):
        psycopg.connect(url)
    server.start()
    assert "automatic recovery in progress" in server.process.output
    assert value(url, "SELECT number FROM kept") == 7
    assert value(server.create_database(), "SELECT to_regclass('kept')") is None


def test_postgres_stops_cleanly_with_a_client_connected(server):
    connection = psycopg.connect(server.url)
    server.stop()
    connection.close()
    assert server.process.wait() == 0
    server.start()


def test_postgres_offers_its_own_client_programs(server):
    dump = subprocess.check_output([server.program("pg_dump"), server.url], text=True)
    assert "PostgreSQL database dump complete" in dump
    with pytest.raises(FileNotFoundError, match="pg_nothing"):
        server.program("pg_nothing")


def test_redis_needs_its_password_and_comes_back_empty_on_the_same_port():
    with Redis() as server:
        with (
            redis.Redis("127.0.0.1", server.port, retry=None) as stranger,
            pytest.raises(redis.AuthenticationError),
        ):
            stranger.ping()
        with redis.from_url(server.url) as client:
            client.set("key", "value")
            server.crash()
            server.start()
            assert client.get("key") is None
    assert not server.process.running
    assert not server.folder.exists()


def test_a_server_that_cannot_start_shows_its_log_and_leaves_no_folder():
    with Redis() as first:
        second = Redis()
        second.port = first.port
        with pytest.raises(ProcessError, match="Address already in use"), second:
            pass
    assert not second.folder.exists()


def test_a_program_that_is_missing_or_too_old_is_passed_over(tmp_path):
    for name, version in [("old", "13.9"), ("new", "14.1")]:
        program = tmp_path / name / "postgres"
        program.parent.mkdir()
        program.write_text(f"#!/bin/sh\necho 'postgres (PostgreSQL) {version}'\n")
        program.chmod(0o755)
    folders = [str(tmp_path / name) for name in ("missing", "old", "new")]
    assert programs.find("postgres", folders, minimum=(14, 0)) == tmp_path / "new"
    assert programs.find("postgres", folders, minimum=(15, 0)) is None


def test_a_version_must_be_a_major_number():
    with pytest.raises(ValueError, match="major version"):
        Postgres(version="18.x")
