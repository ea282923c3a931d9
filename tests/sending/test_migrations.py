from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import psycopg
import pytest
from psycopg.conninfo import make_conninfo

from beacon import Beacon, BeaconError
from beacon.encryption import generate_key
from tests.system import unique

OUTSIDE = """
SELECT oid::regclass::text FROM pg_class WHERE relnamespace = 'public'::regnamespace
UNION SELECT proname FROM pg_proc WHERE pronamespace = 'public'::regnamespace
UNION SELECT version_num FROM public.alembic_version ORDER BY 1
"""


@pytest.fixture
def url(postgres):
    return postgres.create_database()


@pytest.fixture
def host(url):
    with psycopg.connect(url, autocommit=True) as connection:
        yield connection


def beacon_at(url):
    return closing(Beacon({"database-url": url, "encryption-keys": [generate_key()]}))


def migrate(url):
    with beacon_at(url) as beacon:
        beacon.migrate()
        return beacon.status("unknown")


def test_migrations_run_at_once_leave_the_hosts_tables_and_history_alone(url, host):
    host.execute(
        "CREATE TABLE outbox (id int); CREATE TABLE alembic_version AS SELECT 'host-7' AS version_num"
    )
    host.execute(f'ALTER DATABASE "{host.info.dbname}" SET default_transaction_isolation = serializable')
    before = host.execute(OUTSIDE).fetchall()
    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(migrate, [url] * 4)) == [None] * 4
    assert host.execute(OUTSIDE).fetchall() == before
    assert host.execute("SELECT count(*) FROM beacon.alembic_version").fetchone() == (1,)


def test_a_database_without_the_schema_names_the_remedy(url):
    with beacon_at(url) as beacon, pytest.raises(BeaconError, match="beacon migrate"):
        beacon.status("key")


def test_a_role_needs_either_the_right_to_create_the_schema_or_a_schema_of_its_own(url, host):
    role = unique("role")
    host.execute(f"""CREATE ROLE "{role}" LOGIN PASSWORD 'test'""")
    limited = make_conninfo(url, user=role, password="test")
    with pytest.raises(BeaconError, match="permission denied"):
        migrate(limited)
    host.execute(f'CREATE SCHEMA beacon AUTHORIZATION "{role}"')
    assert migrate(limited) is None


def test_a_schema_from_a_later_release_is_reported(url, host):
    migrate(url)
    host.execute("UPDATE beacon.alembic_version SET version_num = '9999'")
    with pytest.raises(BeaconError, match="9999"):
        migrate(url)
