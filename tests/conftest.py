"""Real PostgreSQL, Redis and Celery processes. Only the providers are stood in for, by the sandbox."""

import pytest

from beacon.embedded import Postgres
from tests.system import System


@pytest.fixture(scope="session")
def postgres():
    with Postgres() as server:
        yield server


@pytest.fixture(scope="session")
def make_system(postgres, tmp_path_factory):
    """Makes a System with a database, broker and sandbox of its own. Use it as a context manager."""

    def make(**settings):
        return System(tmp_path_factory.mktemp("host"), postgres, **settings)

    return make


@pytest.fixture(scope="session")
def running(make_system):
    with make_system() as system:
        system.start_workers()
        yield system


@pytest.fixture
def system(running):
    """A running system that many tests share, so each uses keys and addresses of its own."""
    yield running
    running.sandbox.recover()


@pytest.fixture
def idle(make_system):
    """A migrated system of this test's own, with no worker until `start_workers()`."""
    with make_system() as system:
        yield system
