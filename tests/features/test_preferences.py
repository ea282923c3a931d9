import pytest

from tests.features.steps import wait_for_statuses
from tests.system import new_email, new_phone


@pytest.mark.parametrize(
    ("type", "choices", "channels"),
    [
        ("SECURITY_ALERT", {"types": {"security_alert": ["SMS"]}}, {"sms"}),
        ("SECURITY_ALERT", {"types": {"PROMO": []}}, {"email", "sms"}),
        ("SECURITY_ALERT", {"types": {"SECURITY_ALERT": []}}, set()),
        ("SECURITY_ALERT", {"types": {"SECURITY_ALERT": ["sms", "email"]}, "channels": ["email"]}, {"email"}),
        ("RESET", {"types": {"RESET": []}, "channels": []}, {"email", "sms"}),
    ],
)
def test_a_user_chooses_the_channels_of_each_type_unless_it_is_mandatory(flow, type, choices, channels):
    key = flow.send(type=type, user_id=flow.user(email=new_email(), phone=new_phone(), **choices))
    assert (flow.wait_for(key).status == "SUPPRESSED") == (not channels)
    assert {each.channel for each in flow.sandbox.find(containing=key)} == channels


def test_a_choice_made_while_a_delivery_waits_is_respected(flow):
    addresses = {"email": new_email(), "phone": new_phone()}
    user = flow.user(**addresses)
    flow.sandbox.report(addresses["email"], "bounced")
    flow.sandbox.hang("sendgrid", to=addresses["email"])
    key = flow.send(type="SLOW_PAGE", user_id=user)
    flow.wait_for_reason(key, "waiting")
    flow.user(user, **addresses, types={"SLOW_PAGE": ["email"]})
    flow.sandbox.recover()
    wait_for_statuses(flow, key, email="BOUNCED", sms="SUPPRESSED")
