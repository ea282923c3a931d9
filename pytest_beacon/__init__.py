"""Beacon's pytest fixtures. It stands outside the package `beacon`, so that pytest starts without loading that."""

from __future__ import annotations

from collections.abc import Iterator
from pkgutil import resolve_name
from typing import TYPE_CHECKING

import pytest

if TYPE_CHECKING:
    from beacon import Beacon
    from beacon.embedded import Postgres
    from beacon.testing import FullKit, LightKit


def pytest_addoption(parser: pytest.Parser) -> None:
    parser.addini("beacon", "the application's Beacon instance, as module:object")


@pytest.fixture
def beacon_instance(pytestconfig: pytest.Config) -> Beacon:
    """The Beacon that the kits take over. Override this, or set the option `beacon`."""
    if not (name := pytestconfig.getini("beacon")):
        pytest.fail(
            "name your Beacon: set `beacon = myapp:beacon` among pytest's options, "
            "or write a fixture `beacon_instance` that returns it",
            pytrace=False,
        )
    instance: Beacon = resolve_name(name)
    return instance


@pytest.fixture
def beacon_kit(beacon_instance: Beacon) -> Iterator[LightKit]:
    """Fake providers, a clock and assertions, with no server."""
    from beacon.testing import LightKit

    with LightKit(beacon_instance) as kit:
        yield kit


@pytest.fixture(scope="session")
def beacon_postgres() -> Iterator[Postgres]:
    """The server behind `beacon_full_kit`."""
    from beacon.embedded import Postgres

    with Postgres() as server:
        yield server


@pytest.fixture
def beacon_full_kit(beacon_instance: Beacon, beacon_postgres: Postgres) -> Iterator[FullKit]:
    """`beacon_kit` on the whole pipeline: digests, caps, escalation, broadcasts and the inbox too."""
    from beacon.testing import FullKit

    with FullKit(beacon_instance, beacon_postgres) as kit:
        yield kit
