import pytest

from beacon import Beacon, Channel, InvalidRequest, Recipient, guard_rails
from beacon.encryption import generate_key
from beacon.routing import Undeliverable
from tests.system import new_email, new_phone


@pytest.mark.parametrize(
    ("to", "reason"),
    [
        ({"email": "ada@example.com.example.org"}, "allow-list"),
        ({"email": "ada@notexample.com"}, "allow-list"),
        ({"phone": "+12125550123"}, "allow-list"),
        ({"push_tokens": ["stranger"]}, "allow-list"),
        ({"phone": "+442079460000"}, "sms-countries"),
    ],
)
def test_an_address_outside_the_rails_reaches_no_provider_even_for_a_mandatory_type(flow, to, reason):
    key = flow.send(type="RESET", to=Recipient(**to), channels=["email", "sms", "push"])
    [delivery] = flow.wait_for(key).deliveries
    assert (delivery.status, delivery.attempts, reason in delivery.reason) == ("SUPPRESSED", 0, True)
    assert flow.sandbox.find(containing=key) == []


@pytest.mark.parametrize("setting", ["allow-list", "sms-countries"])
@pytest.mark.parametrize("value", ["[]", "", '["${NOT_SET_ANYWHERE:-}"]', "${NOT_SET_ANYWHERE:-}"])
def test_an_empty_list_lets_nothing_through(tmp_path, setting, value):
    config = tmp_path / "beacon.yaml"
    config.write_text(
        f"database-url: postgresql:///app\nencryption-keys: ['{generate_key()}']\n{setting}: {value}"
    )
    with pytest.raises(Undeliverable, match=setting):
        guard_rails.check(Beacon.from_config(config).settings, Channel.SMS, "+14155550123")


@pytest.mark.parametrize(
    ("channel", "cause", "passes"),
    [
        ("email", "complaint", True),
        ("email", "unsubscribe", True),
        ("email", "bounce", False),
        ("email", "manual", False),
        ("sms", "opt-out", False),
    ],
)
def test_a_mandatory_type_passes_a_complaint_but_never_a_stop_or_a_bounce(flow, channel, cause, passes):
    address = new_email() if channel == "email" else new_phone()
    user = flow.user(**{"email" if channel == "email" else "phone": address})
    flow.beacon.suppressions.add(address, cause=cause)
    keys = [flow.send(type=type, user_id=user, channels=[channel]) for type in ("RESET", "PROMO")]
    for key in keys:
        flow.wait_for(key)
    assert flow.texts(address) == keys[:passes]


@pytest.mark.parametrize("context", [{}, {"text": None}])
def test_a_missing_required_key_is_refused_before_anything_is_written(flow, context):
    request = flow.request(type="RESET", user_id="ada", context=context)
    with flow.connect() as connection, pytest.raises(InvalidRequest, match=r"RESET requires .* text"):
        flow.beacon.send(connection, request)
    assert flow.beacon.status(request.idempotency_key) is None
