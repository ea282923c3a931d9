"""One Celery task per message, with the Twilio SDK, in two gevent workers."""

import base64
import functools
import gc
import os
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

import psycopg
import redis
from celery import Celery, signals
from psycopg_pool import ConnectionPool
from requests.adapters import HTTPAdapter
from twilio.http.http_client import TwilioHttpClient
from twilio.rest import Client
from twilio.rest.api.v2010.account.message import MessageList

from benchmarks import workload
from benchmarks.contenders import Contender, Trial

# For each worker. Runs with 20 or 100 greenlets, a prefetch of 4 or unlimited, and 5 or 30 connections
# were no faster.
GREENLETS = 300
PREFETCH = 16
CONNECTIONS = 10

app = Celery(broker=os.environ.get("REDIS_URL"), set_as_current=False)
app.conf.update(task_ignore_result=True, worker_enable_remote_control=False)


@contextmanager
def contend(trial: Trial) -> Iterator[Contender]:
    with psycopg.connect(trial.database_url) as connection:
        connection.execute("CREATE TABLE status (message int PRIMARY KEY, status text, sid text)")
    with Celery(broker=trial.broker_url, set_as_current=False) as client, client.producer_or_acquire() as out:
        for number in range(trial.messages):
            payload = base64.b64encode(workload.encrypt(number)).decode()
            client.send_task("sms", (number, payload), queue="backlog", producer=out, ignore_result=True)

    command = (
        f"-m celery -A {__name__} worker --pool=gevent --concurrency={GREENLETS} "
        f"--prefetch-multiplier={PREFETCH} --without-gossip --without-mingle --without-heartbeat"
    )
    with ExitStack() as stack:
        broker = stack.enter_context(redis.from_url(trial.broker_url))
        workers = [stack.enter_context(trial.python(f"celery-{n}", *command.split())) for n in range(2)]
        for worker in workers:
            worker.wait_for_log("warmed up")
        yield Contender(
            release=lambda: broker.rename("backlog", "celery"),  # The list that the workers wait on.
            count_recorded="SELECT count(*) FROM status",
            workers=workers,
        )


@functools.cache
def _clients() -> tuple[MessageList, ConnectionPool]:
    http = TwilioHttpClient()
    http.session.trust_env = False  # Else requests searches the environment for proxies on every call.
    http.session.mount("http://", HTTPAdapter(pool_maxsize=GREENLETS))
    twilio = Client(workload.ACCOUNT_SID, workload.AUTH_TOKEN, http_client=http)
    twilio.api.base_url = os.environ["SINK_URL"]
    pool = ConnectionPool(
        os.environ["DATABASE_URL"], min_size=CONNECTIONS, kwargs={"autocommit": True}, open=True
    )
    pool.wait()
    return twilio.messages, pool


@signals.worker_ready.connect
def _warm_up(**_: object) -> None:
    _clients()
    gc.freeze()
    gc.set_threshold(50_000)
    print("warmed up")


@app.task(name="sms")
def send(number: int, payload: str) -> None:
    messages, pool = _clients()
    to, body = workload.decrypt_and_render(base64.b64decode(payload))
    message = messages.create(to=to, from_=workload.SENDER, body=body)
    with pool.connection() as connection:
        connection.execute("INSERT INTO status VALUES (%s, 'sent', %s)", (number, message.sid))
