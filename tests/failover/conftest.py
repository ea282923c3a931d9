import pytest

from tests.failover.steps import COOL_DOWN, RECEIPT_WAIT


@pytest.fixture(scope="package")
def running_with_fallbacks(make_system):
    breaker = {"failures": 5, "cool-down": f"{COOL_DOWN}s"}
    with make_system(
        receipts=True, fallbacks=True, breaker=breaker, receipt_wait=f"{RECEIPT_WAIT}s"
    ) as system:
        system.start_workers()
        yield system


@pytest.fixture
def system(running_with_fallbacks):
    """It has receipts and fallbacks. Each test finds it idle, with its breakers closed and its sandbox empty."""
    system = running_with_fallbacks
    yield system
    system.sandbox.recover()
    system.wait_until_idle()
    system.sandbox.clear()
    system.sandbox.post_receipts_to(system.public_url)
    system.sql("DELETE FROM beacon.provider_state")
