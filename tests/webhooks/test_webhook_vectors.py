"""The makers' published signatures and sample events, where they lie beside the checkout."""

import json
import time
from pathlib import Path
from urllib.parse import parse_qsl, urlencode

import pytest

from beacon.errors import BadSignature
from beacon.message import Outcome, Verdict
from beacon.providers.base import HttpResponse, Webhook
from tests.webhooks import posts

VECTORS = Path(__file__).parents[3] / "shared" / "vectors"


def found(name):
    return [json.loads(path.read_text()) for path in VECTORS.glob(f"{name}.json")]


def cases(name):
    return [pytest.param(file | case, id=case["name"]) for file in found(name) for case in file["cases"]]


def verifies(name, keys, webhook):
    try:
        posts.protocol(name, keys).read_receipts(webhook)
    except BadSignature:
        return False
    return True


def events(*posted):
    return [" ".join(receipt.event for receipt in post.read()) for post in posted]


@pytest.mark.parametrize("case", cases("twilio_signature"))
def test_twilios_signatures(case):
    body = case.get("body") or urlencode([tuple(pair) for pair in case["params"]])
    webhook = Webhook(case["url"], {"X-Twilio-Signature": case["signature"]}, body.encode())
    assert verifies("twilio", {"auth-token": case["auth_token"]}, webhook) == case["valid"]


@pytest.mark.parametrize("case", cases("sendgrid_signature"))
def test_sendgrids_signatures(case, monkeypatch):
    if case["timestamp"].isdigit():
        monkeypatch.setattr(time, "time", lambda: int(case["timestamp"]))
    headers = {f"X-Twilio-Email-Event-Webhook-{key.title()}": case[key] for key in ("timestamp", "signature")}
    webhook = Webhook("", headers, case["payload"].encode())
    assert verifies("sendgrid", {"webhook-key": case["public_key"]}, webhook) == case["valid"]


@pytest.mark.parametrize("case", [case for case in cases("sendgrid_signature") if case.values[0]["valid"]])
def test_sendgrids_captured_ids_are_cut_to_the_id_of_the_request(case):
    captured = json.loads(case["payload"])
    expected = [event["smtp-id"][1:].partition("@")[0] for event in captured]
    assert [receipt.message_id for receipt in posts.sendgrid(*captured).read()] == expected


@pytest.mark.parametrize("samples", found("twilio_events"))
def test_twilios_samples(samples):
    signed = (posts.twilio(**dict(parse_qsl(event["body"]))) for event in samples["events"])
    assert events(*signed) == ["delivered", "failed", "opted out"]


@pytest.mark.parametrize("samples", found("sendgrid_events"))
def test_sendgrids_samples(samples):
    expected = "sent,bounced,delivered,sent,bounced,failed,,,complained,unsubscribed,unsubscribed,"
    assert events(*map(posts.sendgrid, samples["events"])) == expected.split(",")


@pytest.mark.parametrize("samples", found("mailgun_events"))
def test_mailguns_samples(samples):
    signed = [posts.mailgun(post["event-data"]) for post in samples["events"].values()]
    assert events(*signed) == [
        "sent",
        "delivered",
        "bounced",
        "bounced",
        "sent",
        "complained",
        "unsubscribed",
    ]
    assert {post.read()[0].address for post in signed} == {"alice@example.com"}


@pytest.mark.parametrize("samples", found("termii_samples"))
def test_termiis_samples(samples):
    answer = HttpResponse(200, {}, json.dumps(samples["send_response"]).encode())
    sent = Outcome(Verdict.SENT, "", samples["send_response"]["message_id"])
    assert posts.protocol("termii").classify(answer) == sent
    assert events(posts.termii(**samples["delivery_report"])) == ["delivered"]
