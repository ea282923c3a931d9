"""Signed receipts, posted to `beacon serve` with no flags.

Real workers first send every notification, and are then stopped. The posts are signed beforehand, and name
the deliveries in a shuffled order. A post is answered only once it is stored, so the clock runs to the last
answer. A run fails unless every status and suppression is as its receipt said.
"""

import asyncio
import random
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from http.client import HTTPConnection
from pathlib import Path
from typing import NamedTuple
from uuid import uuid4

import psycopg
import uvloop
from aiohttp import web

from beacon import Beacon
from beacon.demo.web import serve_process, wait_for_port
from beacon.embedded import Postgres, Redis, free_port, wait_until
from benchmarks import deployment, workload
from benchmarks.figures import Effort, Goal, Table
from tests.webhooks import posts

EVENTS_IN_A_POST = 1000
SENDGRID_POSTS = 30
TWILIO_POSTS = 2000
CONNECTIONS = 4
BOUNCE_ONE_IN = 20

_DELIVERIES = """
SELECT s.id, n.user_id::int, s.message_id FROM beacon.notification_status AS s
JOIN beacon.notification AS n ON n.seq = s.id / 1000 WHERE s.channel = %s AND s.status = 'SENT' ORDER BY s.id
"""


class Delivery(NamedTuple):
    id: int
    user: int
    message_id: str

    @property
    def bounces(self) -> bool:
        return self.user % BOUNCE_ONE_IN == 0


def run(effort: Effort) -> list[Table]:
    emails, texts = effort.size(SENDGRID_POSTS) * EVENTS_IN_A_POST, effort.size(TWILIO_POSTS)
    provider_port = free_port()
    with (
        tempfile.TemporaryDirectory(prefix="beacon-receipts-") as folder,
        Postgres() as postgres,
        Redis() as redis,
        closing(
            _install(Path(folder), postgres.url, redis.url, f"http://127.0.0.1:{provider_port}")
        ) as beacon,
        psycopg.connect(postgres.url, autocommit=True) as database,
    ):
        types = (["NEWS"] * emails + ["SHIPPED"] * texts) * effort.runs
        uvloop.run(_send(beacon, database, provider_port, types))
        by_email, by_sms = _sent(database, "email"), _sent(database, "sms")
        email_runs, sms_runs = iter(_slices(by_email, emails)), iter(_slices(by_sms, texts))

        with serve_process(beacon.folder / "beacon.yaml", port := free_port()) as server:
            wait_for_port(server, port)
            _seconds_to_post(port, [posts.sendgrid(), posts.twilio()] * CONNECTIONS)  # to finish booting

            def measure() -> dict[str, float]:
                batched = [_sendgrid(beacon, each) for each in _slices(next(email_runs), EVENTS_IN_A_POST)]
                single = [_twilio(beacon, each) for each in next(sms_runs)]
                return {
                    "sendgrid": emails / _seconds_to_post(port, batched),
                    "twilio": texts / _seconds_to_post(port, single),
                }

            rates = effort.medians(measure)
        _check(database, by_email, by_sms)

    rows = [
        ["SendGrid", f"{EVENTS_IN_A_POST:,}", f"{rates['sendgrid']:,.0f}"],
        ["Twilio", "1", f"{rates['twilio']:,.0f}"],
    ]
    goal = Goal("Receipts, in posts of 1,000", rates["sendgrid"], "{:,.0f} events a second", least=20_000)
    return [Table("receipts", ["Provider", "Events in a post", "Events stored a second"], rows, [goal])]


async def _accept(request: web.BaseRequest) -> web.Response:
    """The id stands both where SendGrid puts it and where Twilio does."""
    await request.read()
    id = uuid4().hex
    return web.json_response({"sid": f"SM{id}"}, status=202, headers={"X-Message-Id": id})


def _install(folder: Path, database_url: str, broker_url: str, provider_url: str) -> Beacon:
    providers = {
        channel: {"primary": posts.settings(name) | {"base-url": provider_url}}
        for channel, name in (("email", "sendgrid"), ("sms", "twilio"))
    }
    changes = {"providers": providers, "public-url": posts.PUBLIC_URL}
    return deployment.install(folder, database_url, broker_url, provider_url, **changes)


async def _send(beacon: Beacon, database: psycopg.Connection, provider_port: int, types: list[str]) -> None:
    def all_sent() -> bool:
        time.sleep(0.5)
        sent = database.execute("SELECT count(*) FROM beacon.notification_status WHERE status = 'SENT'")
        return sent.fetchone()[0] == len(types)

    def drain() -> None:
        with deployment.workers(beacon):
            wait_until(all_sent, 300, "every notification to be sent")

    beacon.send_many(database, (deployment.request(number, type) for number, type in enumerate(types)))
    provider = web.ServerRunner(web.Server(_accept))
    await provider.setup()
    try:
        await web.TCPSite(provider, "127.0.0.1", provider_port, backlog=4096).start()
        await asyncio.to_thread(drain)
    finally:
        await provider.cleanup()


def _sent(database: psycopg.Connection, channel: str) -> list[Delivery]:
    deliveries = [Delivery(*row) for row in database.execute(_DELIVERIES, [channel])]
    random.Random(0).shuffle(deliveries)
    return deliveries


def _slices(deliveries: list[Delivery], size: int) -> list[list[Delivery]]:
    return [deliveries[start : start + size] for start in range(0, len(deliveries), size)]


def _sendgrid(beacon: Beacon, deliveries: list[Delivery]) -> posts.Post:
    bounced = {"event": "bounce", "type": "bounce", "status": "5.1.1", "reason": "550 5.1.1 No such user"}
    delivered = {"event": "delivered", "response": "250 2.0.0 OK"}
    events = (
        {
            "email": f"user{each.user}@example.com",
            "timestamp": int(time.time()),
            "smtp-id": f"<{each.message_id}@mail.example.com>",
            "ip": "192.0.2.1",
            "tls": 1,
            "sg_event_id": uuid4().hex,
            "sg_message_id": f"{each.message_id}.filter0001.16648.5515E0B88.0",
            "beacon_id": beacon.signer.message_id(each.id),
            **(bounced if each.bounces else delivered),
        }
        for each in deliveries
    )
    return posts.sendgrid(*events)


def _twilio(beacon: Beacon, delivery: Delivery) -> posts.Post:
    return posts.twilio(
        f"?id={beacon.signer.message_id(delivery.id)}",
        MessageSid=delivery.message_id,
        SmsSid=delivery.message_id,
        MessageStatus="delivered",
        SmsStatus="delivered",
        To=workload.address(delivery.user),
        From=workload.SENDER,
        AccountSid=workload.ACCOUNT_SID,
        ApiVersion="2010-04-01",
    )


def _seconds_to_post(port: int, signed: list[posts.Post]) -> float:
    def post_share(first: int) -> None:
        with closing(HTTPConnection("127.0.0.1", port, timeout=60)) as connection:
            for post in signed[first::CONNECTIONS]:
                connection.request("POST", post.path, post.body, post.headers)
                response = connection.getresponse()
                answer = response.read()
                assert response.status == 200, answer

    started = time.perf_counter()
    with ThreadPoolExecutor(CONNECTIONS) as pool:
        list(pool.map(post_share, range(CONNECTIONS)))
    return time.perf_counter() - started


def _check(database: psycopg.Connection, by_email: list[Delivery], by_sms: list[Delivery]) -> None:
    expected = {each.id: "DELIVERED" for each in by_email + by_sms}
    bounced = {each.id: "BOUNCED" for each in by_email if each.bounces}
    stored = database.execute("SELECT id, status FROM beacon.notification_status WHERE channel IS NOT NULL")
    assert dict(stored.fetchall()) == expected | bounced, "a status is not what its receipt said"
    suppressed = database.execute("SELECT count(*) FROM beacon.suppression").fetchone()[0]
    assert suppressed == len(bounced), f"{len(bounced)} bounces made {suppressed} suppressions"
