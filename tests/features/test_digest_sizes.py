"""Large attachments overfill neither a batch nor a digest."""

from beacon import Attachment, Recipient, Status
from tests.features.steps import in_seconds
from tests.system import new_email

LARGE = [Attachment("scan.pdf", b"x" * 9_000_000, "application/pdf")]


def test_large_deliveries_and_digests_that_fall_due_together_go_in_several_batches(flow):
    direct, gathered, due = new_email(), new_email(), in_seconds(3)
    user = flow.user(email=gathered)
    common = {"attachments": LARGE, "scheduled_at": due}
    requests = [flow.request(type="PAYMENT_RECEIPT", to=Recipient(email=direct), **common) for _ in range(3)]
    requests += [flow.request(type="COMMENT", user_id=user, **common) for _ in range(3)]
    flow.sandbox.post_receipts_to(None)  # a receipt would change `updated_at`
    try:
        keys = flow.send_all(requests)
        ends = [flow.wait_for(key, timeout=60).deliveries[0] for key in keys]
    finally:
        flow.sandbox.post_receipts_to(flow.public_url)
    assert {each.status for each in ends} == {Status.SENT}
    assert sorted(flow.texts(direct) + flow.texts(gathered)) == sorted(keys)
    settled_at = [each.updated_at for each in ends]
    assert max(map(settled_at.count, settled_at)) <= 2
