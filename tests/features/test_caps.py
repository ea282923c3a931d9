from collections import Counter

from beacon import Recipient, Status
from tests.features.steps import in_seconds, send_on_two_routing_tasks
from tests.system import new_email


def test_a_cap_is_exact_for_each_user_and_address_however_many_route_at_once(flow):
    emails = [new_email() for _ in range(4)]
    people = [{"user_id": flow.user(email=email)} for email in emails[:2]]
    people += [{"to": Recipient(email=email)} for email in (*emails[2:], emails[2].upper())]
    requests = [flow.request(type="OFFER", priority="high", **people[n % 5]) for n in range(90)]
    ends = [flow.wait_for(key).deliveries[0] for key in send_on_two_routing_tasks(flow, requests)]
    assert Counter(each.reason for each in ends) == {None: 12, "over the frequency cap of OFFER": 78}
    assert [len(flow.texts(email)) for email in emails] == [3] * 4


def test_a_cap_makes_room_as_time_passes_and_counts_only_its_own_type(flow):
    email = new_email()
    user = flow.user(email=email)
    first, second, other = flow.send_all(
        flow.request(type=type, user_id=user) for type in ("PING", "PING", "OFFER")
    )
    assert flow.wait_for(second).status is Status.SUPPRESSED
    later = flow.send(type="PING", user_id=user, scheduled_at=in_seconds(3.5))
    for key in (first, other, later):
        flow.wait_for(key)
    assert sorted(flow.texts(email)) == sorted([first, other, later])
