import hmac
import json
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from types import SimpleNamespace
from urllib.parse import parse_qsl

import pytest
import requests
from sendgrid.helpers.eventwebhook import EventWebhook
from twilio.request_validator import RequestValidator

from beacon import InvalidRequest
from beacon.embedded import wait_until

ADA = "+14155550123"


@pytest.fixture
def app(sandbox):
    """An application that keeps the posts it takes, and answers with `app.status`."""
    app = SimpleNamespace(posts=[], refusals=0, status=200)

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            body = self.rfile.read(int(self.headers["Content-Length"]))
            if (status := app.status) == 200:
                app.posts.append(SimpleNamespace(path=self.path, headers=self.headers, body=body))
            else:
                app.refusals += 1
            self.send_response(status)
            self.send_header("Location", "/elsewhere")
            self.end_headers()

        def log_message(self, *arguments):
            pass

    def settled():
        wait_until(lambda: not sandbox.pending_receipts, 10, "the receipts")
        return app.posts

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        app.url, app.settled = f"http://127.0.0.1:{server.server_port}", settled
        sandbox.post_receipts_to(app.url + "/shop/")
        yield app
        sandbox.post_receipts_to(None)
        sandbox.clear()
        server.shutdown()


@pytest.fixture
def text(twilio, app):
    callback = f"{app.url}/status?id=a%2F1#rc=5"
    return lambda: twilio.messages.create(ADA, from_="MyApp", body="Hi", status_callback=callback)


def twilio_form(post, app, twilio):
    form = dict(parse_qsl(post.body.decode()))
    signature = post.headers["X-Twilio-Signature"]
    assert RequestValidator(twilio.password).validate(app.url + post.path, form, signature)
    return form


def mail(*addresses):
    return {
        "personalizations": [{"to": [{"email": to}], "custom_args": {"beacon_id": to}} for to in addresses],
        "from": {"email": "app@example.com"},
        "subject": "Hi",
        "content": [{"type": "text/plain", "value": "Hello"}],
    }


@pytest.mark.parametrize(
    ("report", "status", "code"),
    [
        (["delivered"], "delivered", None),
        (["failed"], "undelivered", "30008"),
        (["bounced"], "failed", "21614"),
        (["failed", 30005], "undelivered", "30005"),
        ([21610], "failed", "21610"),
    ],
)
def test_twilio_signs_a_status_for_the_callback(sandbox, app, twilio, text, report, status, code):
    sandbox.report(ADA, *report)
    sid = text().sid
    [post] = app.settled()
    form = twilio_form(post, app, twilio)
    assert post.path == "/status?id=a%2F1"
    assert (form["MessageSid"], form["MessageStatus"], form.get("ErrorCode")) == (sid, status, code)


def test_a_text_back_goes_to_twilios_webhook(sandbox, app, twilio):
    sandbox.text_back(ADA, "STOP")
    [post] = app.settled()
    form = twilio_form(post, app, twilio)
    assert (post.path, form["From"], form["Body"]) == ("/shop/notifications/webhooks/twilio", ADA, "STOP")


def test_sendgrid_signs_batches_of_at_most_a_thousand_events(sandbox, app, sendgrid, tmp_path):
    sandbox.report("0@example.com", "complained")
    sandbox.report("1@example.com", "bounced")
    sendgrid.send(mail(*(f"{number}@example.com" for number in range(1000))))
    verifier = EventWebhook(sandbox.provider("sendgrid", tmp_path)["webhook-key"])
    for post in app.settled():
        proof = [post.headers[f"X-Twilio-Email-Event-Webhook-{name}"] for name in ("Signature", "Timestamp")]
        assert verifier.verify_signature(post.body.decode(), *proof)
    last, first = sorted((json.loads(post.body) for post in app.posts), key=len)
    assert (len(first), len(last)) == (1000, 1)
    assert [(event["beacon_id"][0], event["event"]) for event in first[:4]] == [
        ("0", "delivered"),
        ("0", "spamreport"),
        ("1", "bounce"),
        ("2", "delivered"),
    ]


def test_termii_signs_the_body(sandbox, app, termii, tmp_path):
    message_id = termii().json()["message_id"]
    [post] = app.settled()
    key = sandbox.provider("termii", tmp_path)["webhook-key"].encode()
    assert post.headers["X-Termii-Signature"] == hmac.digest(key, post.body, "sha512").hex()
    report = json.loads(post.body)
    assert (report["message_id"], report["status"][:9]) == (message_id, "DELIVERED")


def test_mailgun_signs_a_timestamp_and_a_token(sandbox, app, mailgun, tmp_path):
    sandbox.report("ada@example.com", "bounced")
    message_id = mailgun({"v:beacon_id": "a-1"}).json()["id"]
    [post] = app.settled()
    proof, event = json.loads(post.body).values()
    key = sandbox.provider("mailgun", tmp_path)["webhook-key"].encode()
    signed = (proof["timestamp"] + proof["token"]).encode()
    assert proof["signature"] == hmac.digest(key, signed, "sha256").hex()
    assert event["message"]["headers"]["message-id"] == message_id.strip("<>")
    assert (event["reason"], event["user-variables"]) == ("bounce", {"beacon_id": "a-1"})


def test_only_a_push_that_arrives_is_acknowledged(sandbox, app, push):
    sandbox.report("off", "failed")
    sandbox.report("silent", "none")
    for token in ("on", "off", "silent"):
        push({"token": token, "data": {"beacon_ack": f"{app.url}/ack/{token}"}})
    assert [post.path for post in app.settled()] == ["/ack/on"]


def test_a_message_whose_answer_is_lost_gets_a_receipt_and_a_refused_one_does_not(sandbox, app, termii):
    sandbox.reset("termii", accept=False)
    sandbox.reset("termii")
    for words in ("refused", "reset"):
        with pytest.raises(requests.ConnectionError):
            termii(sms=words)
    sandbox.hang("termii", accept=True)
    with ThreadPoolExecutor() as pool:
        pool.submit(termii, sms="hung")
        sandbox.wait_for(containing="hung")
        assert sorted(json.loads(post.body)["message"] for post in app.settled()) == ["hung", "reset"]
        assert sandbox.in_flight() == 1
        sandbox.recover()
    assert sandbox.in_flight() == 0


@pytest.mark.parametrize("status", [500, 307])
def test_a_post_is_repeated_until_it_is_taken(sandbox, app, termii, status):
    app.status = status
    termii()
    wait_until(lambda: app.refusals >= 3)
    assert sandbox.pending_receipts == 1
    app.status = 200
    assert [post.path for post in app.settled()] == ["/shop/notifications/webhooks/termii"]


def test_a_receipt_waits_for_its_delay_and_clear_drops_it(sandbox, app, termii):
    sandbox.post_receipts_to(app.url, delay=0.3)
    termii(sms="dropped")
    sandbox.clear()
    start = time.monotonic()
    termii(sms="kept")
    assert [json.loads(post.body)["message"] for post in app.settled()] == ["kept"]
    assert time.monotonic() - start > 0.29


@pytest.mark.parametrize("url", ["ftp://127.0.0.1", "127.0.0.1:8000", "http://", "https://app.invalid"])
def test_receipts_can_be_turned_on_only_for_http_on_loopback(sandbox, url):
    with pytest.raises(InvalidRequest, match="loopback"):
        sandbox.post_receipts_to(url)


def test_another_process_has_the_same_controls(sandbox, app, termii):
    def post(path, **fields):
        return requests.post(sandbox.url + path, json=fields).status_code

    assert post("/receipts", public_url=None) == 204
    assert post("/texts", from_number=ADA, text="STOP") == 400
    assert post("/reports", to=ADA, event="melted") == 400
    assert post("/receipts", public_url=app.url) == post("/reports", to=ADA, event="failed") == 204
    app.status = 503
    termii()
    assert post("/texts", from_number=ADA, text="STOP") == 204
    assert requests.get(sandbox.url + "/pending").json() == {"receipts": 2, "in_flight": 0}
    app.status = 200
    bodies = b"".join(each.body for each in app.settled())
    assert b"Message Failed" in bodies
    assert b"Body=STOP" in bodies
