import json
import threading
from base64 import b64encode
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
import redis
from standardwebhooks import Webhook

from beacon import Beacon, ConfigError, Status
from beacon.pipeline.runtime import Runtime
from beacon.watch.engine.notifying import notify
from beacon.watch.rules.applied import Match
from beacon.watch.rules.subscription import Subscription
from tests.system import new_email, unique

SECRET = "whsec_" + b64encode(bytes(range(32))).decode()


class Receiver(BaseHTTPRequestHandler):
    def do_POST(self):
        body = self.rfile.read(int(self.headers["Content-Length"]))
        self.server.posts.append((self.path, dict(self.headers), body))
        if self.path == "/hangs":
            self.server.released.wait(30)
        self.send_response(self.server.statuses.pop(0) if self.server.statuses else 204)
        self.end_headers()

    def log_message(self, *_):
        pass


@pytest.fixture(scope="module")
def receiver():
    with ThreadingHTTPServer(("127.0.0.1", 0), Receiver) as server:
        server.posts, server.statuses, server.released = [], [], threading.Event()
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield server
        server.released.set()
        server.shutdown()


@pytest.fixture(scope="module")
def watching(make_system, receiver):
    def watch(system):
        url = f"http://127.0.0.1:{receiver.server_port}"
        notifiers = {
            "hook": {"name": "webhook", "url": f"{url}/items?from=beacon", "secret": SECRET},
            "stuck": {"name": "webhook", "url": f"{url}/hangs", "secret": SECRET},
            "feed": {"name": "redis-stream", "url": system.broker.url, "stream": "matches"},
        }
        return {"notifiers": notifiers}

    with make_system(watch=watch) as system:
        system.template("item_match", {"email": {"subject": "${item}", "text": "${attributes.list price}"}})
        system.start_workers()
        yield system


def match(system, *targets, attributes=None):
    """Commit one match for each target, and return their keys."""
    file, attributes = unique("file"), attributes or {"list price": '9 "€"\n'}
    subscriptions = [Subscription(id=f"s{n}", filters=(), **target) for n, target in enumerate(targets)]
    matches = [Match(each, 7, file, "list price", "9", "10", attributes) for each in subscriptions]
    with system.beacon.database.transaction() as transaction:
        notify(system.beacon, transaction, {file: matches})
    return [f"match:{file}:7:{each.id}" for each in subscriptions]


def logged(system, key):
    assert system.wait_for(key).status is Status.SENT
    lines = (system.folder / "notifications.log").read_text().splitlines()
    [line] = [json.loads(line) for line in lines if key.split(":")[1] in line]
    return line


def test_a_name_without_a_notifier_labels_one_line_of_the_file_log(watching):
    line = logged(watching, *match(watching, {"notifier": "anyone"}))
    assert list(line) == ["id", "notifier", "item", "attribute", "value", "previous", "attributes"]
    assert (line["notifier"], line["value"], line["previous"]) == ("anyone", "9", "10")
    assert line["attributes"] == {"list price": '9 "€"\n'}


def test_a_torn_line_does_not_spoil_the_next(watching):
    with (watching.folder / "notifications.log").open("a") as log:
        log.write('{"id": "half')
    assert logged(watching, *match(watching, {"notifier": "anyone"}))["notifier"] == "anyone"


def test_an_item_too_large_for_a_context_still_notifies(watching):
    [key] = match(watching, {"notifier": "anyone"}, attributes={str(n): "x" * 10_000 for n in range(100)})
    assert logged(watching, key)["attributes"] is None


def test_a_webhook_is_signed_and_retried_under_one_id(watching, receiver):
    receiver.statuses[:] = [500]
    [key] = match(watching, {"notifier": "hook"})
    assert [(each.status, each.attempts) for each in watching.wait_for(key).deliveries] == [(Status.SENT, 2)]
    posts = [post for post in receiver.posts if key.split(":")[1].encode() in post[2]]
    ids = [(Webhook(SECRET).verify(body, headers)["id"], headers["webhook-id"]) for _, headers, body in posts]
    assert ids == [(ids[0][0], ids[0][0])] * 2
    assert posts[0][0] == "/items?from=beacon"


def test_a_webhook_that_refuses_makes_a_dead_letter(watching, receiver):
    receiver.statuses[:] = [410]
    [delivery] = watching.wait_for(*match(watching, {"notifier": "hook"})).deliveries
    assert (delivery.status, delivery.reason) == (Status.FAILED, "webhook 410: refused")


def test_a_stream_gets_its_entry_while_a_webhook_in_the_same_batch_hangs(watching, receiver):
    stuck, _ = match(watching, {"notifier": "stuck"}, {"notifier": "feed"})
    [(_, entry)] = watching.wait(lambda: redis.from_url(watching.broker.url).xrange("matches"), "the entry")
    assert json.loads(entry[b"json"])["id"] == entry[b"id"].decode()
    assert watching.beacon.status(stuck).status is Status.QUEUED
    receiver.released.set()


def test_a_user_is_reached_as_their_preferences_say(watching):
    email = new_email()
    user = watching.user(email=email, phone="+14155550123", channels=["email"])
    [key] = match(watching, {"user_id": user}, attributes={"list price": "9 USD"})
    assert [each.channel for each in watching.wait_for(key).deliveries] == ["email"]
    assert [message.text for message in watching.sandbox.find(to=email)] == ["9 USD"]


@pytest.mark.parametrize(
    ("values", "error"),
    [
        ({"name": "webhok"}, "hook.name: unknown notifier"),
        ({"name": "webhook", "url": "https://example.com", "secret": "short"}, "hook.secret"),
        ({"name": "redis-stream", "url": "redis://127.0.0.1"}, "stream"),
    ],
)
def test_a_wrong_notifier_is_named(watching, values, error):
    beacon = Beacon(watching.settings | {"providers": {}, "watch": {"notifiers": {"hook": values}}})
    with pytest.raises(ConfigError, match=error):
        _ = Runtime(beacon).providers
