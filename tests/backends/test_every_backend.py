"""The end-to-end tests, again on every other backend, behind PgBouncer, and on PostgreSQL 15 and 18."""

from contextlib import ExitStack

import pytest

from beacon.embedded import Postgres
from tests.pipeline.test_end_to_end import *  # noqa: F403
from tests.pipeline.test_outcomes import *  # noqa: F403
from tests.servers import PgBouncer
from tests.system import System

SET_UPS = {
    "alone, on 15": ("postgresql", "15", False),
    "alone, on 18 behind PgBouncer": ("postgresql", "18", True),
    "Redis, on 15 behind PgBouncer": ("redis", "15", True),
    "RabbitMQ, on 18": ("rabbitmq", "18", False),
    "Kafka": ("kafka", None, False),
}


@pytest.fixture(scope="module", params=SET_UPS.values(), ids=list(SET_UPS))
def running(request, tmp_path_factory):
    backend, version, pooled = request.param
    with ExitStack() as stack:
        postgres = stack.enter_context(Postgres(version))
        if pooled:
            postgres = stack.enter_context(PgBouncer(postgres))
        system = stack.enter_context(System(tmp_path_factory.mktemp("host"), postgres, backend))
        assert system.sql("SHOW server_version")[0][0].startswith(version or "")
        system.start_workers("--concurrency", "6", count=2)
        yield system


def test_check_finds_nothing_wrong(system):
    result = system.cli("check")
    assert result.returncode == 0, result.stdout
