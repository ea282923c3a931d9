import pytest

from tests.features.steps import TYPES
from tests.system import TEMPLATE


@pytest.fixture(scope="package")
def running_with_policies(make_system):
    rails = {"allow_list": ["@Example.com", "+1 415 *", "+44*", "token-*"], "sms_countries": ["us"]}
    patient = {"retry": {"first-delay": "100ms"}, "breaker": {"failures": 1000}, "receipt_wait": "1s"}
    with make_system(receipts=True, types=TYPES, **rails, **patient) as system:
        for name in TYPES:
            system.template(name, TEMPLATE | {"inbox": TEMPLATE["push"]})
            email = {"subject": "${count} new", "text": "${items}", "html": "<div>${items}</div>"}
            system.template(f"{name}_digest", {"email": email, "sms": {"text": "${items}"}})
        system.start_workers()
        yield system


@pytest.fixture
def flow(running_with_policies):
    """A shared system with receipts, guard rails, and types that have digests, caps and escalations."""
    yield running_with_policies
    running_with_policies.sandbox.recover()
