"""What is particular to a broker, and moving from one to another."""

import socket
import ssl
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress
from functools import partial
from signal import SIGCONT, SIGSTOP
from threading import Timer

import pytest
import trustme
from kombu.exceptions import OperationalError
from redis import Redis as RedisClient

from beacon import Beacon, ConfigError, Recipient, Status
from beacon.embedded import Redis
from beacon.encryption import generate_key
from beacon.lanes import Batch, Lane
from beacon.tasks import Tasks
from tests.servers import BACKENDS
from tests.system import new_phone


@pytest.fixture(scope="module")
def rabbit(make_system):
    with make_system(backend="rabbitmq") as system:
        yield system


def test_rabbitmq_hands_out_the_most_urgent_batch_first(rabbit):
    tasks = Tasks(rabbit.beacon)
    with tasks.app as app, app.connection() as connection:
        for rank in (2, 3, 1, 0):
            tasks.publish(Batch(f"rank {rank}", Lane("chat", rank)))
        queue = app.amqp.queues["beacon.chat"].bind(connection.default_channel)
        assert [queue.get(no_ack=True).payload[0] for _ in range(4)] == [[f"rank {n}"] for n in range(4)]


def test_publishing_to_rabbitmq_waits_for_its_confirmation(rabbit, monkeypatch):
    monkeypatch.setattr("beacon.tasks.PUBLISHING", {"confirm_timeout": 0.3, "retry": False})
    tasks = Tasks(rabbit.beacon)
    with tasks.app:
        tasks.publish(Batch("confirmed", Lane("push", 0)))
        rabbit.broker.process.signal(SIGSTOP, group=True)
        Timer(1.5, rabbit.broker.process.signal, (SIGCONT, True)).start()
        with pytest.raises(ConnectionError):
            tasks.publish(Batch("written but not confirmed", Lane("push", 0)))


def test_marks_go_to_redis_url_if_it_is_set_and_else_to_postgresql(rabbit):
    def places_marked():
        rabbit.start_workers("--concurrency", "4")
        phone = new_phone()
        rabbit.sandbox.hang("twilio", to=phone)
        key = rabbit.send(to=Recipient(phone=phone))
        rabbit.wait(lambda: rabbit.sandbox.requests(to=phone), "the request")
        found = bool(client.keys("beacon:marks:*")), bool(rabbit.sql("SELECT FROM beacon.mark"))
        rabbit.sandbox.recover()
        assert rabbit.wait_for(key).status is Status.SENT
        rabbit.worker.kill()
        return found

    with Redis() as redis, RedisClient.from_url(redis.url) as client:
        assert places_marked() == (False, True)
        rabbit.configure(redis_url=redis.url)
        assert places_marked() == (True, False)


def test_changing_the_backend_with_work_in_flight_loses_nothing(make_system, rabbit):
    """At each change the old processes are killed, while they hold leases, and the new ones finish their work."""
    with make_system(lease="2s", receipt_wait="100ms") as system, ExitStack() as stack:
        system.settings["providers"]["sms"]["primary"] |= {"max-in-flight": 10, "timeout": "900ms"}
        system.sandbox.slow("twilio", 0.05)
        kafka = stack.enter_context(BACKENDS["kafka"]())
        keys = []
        for url in (system.broker.url, None, rabbit.broker.url, kafka.url):
            system.configure(broker_url=url)
            system.start_workers("--concurrency", "5")
            assert {system.wait_for(key, timeout=40).status for key in keys[-200:]} <= {Status.SENT}
            system.sandbox.fail("twilio", status=503, times=3)
            wave = [system.request(to=Recipient(phone=new_phone()), priority="low") for _ in range(200)]
            keys += system.send_all(wave)
            system.wait(partial(system.sandbox.find, containing=keys[-200]), "the wave", 40)
            for process in (system.worker, system.beat):
                process.kill()
            assert system.sql("SELECT FROM beacon.batch WHERE leased")
        system.configure(broker_url=system.broker.url)
        system.start_workers()
        assert {system.wait_for(key, timeout=40).status for key in keys} == {Status.SENT}
        assert {message.text for message in system.sandbox.received} == set(keys)


@pytest.mark.parametrize(
    ("settings", "problem"),
    [
        ({"broker-url": "sqs://"}, "broker-url: begin it with one of redis://"),
        ({"broker-url": "amqp://me:hunter2/x@localhost"}, "percent-encoded"),
        ({"redis-url": "amqp://localhost"}, "redis-url: begin it with redis://"),
        ({"broker-url": "kafka://localhost", "queue-backend": "mine:Queue"}, "not both"),
        ({}, "For PostgreSQL alone, run `beacon worker`"),
        ({"broker-url": "kafka://localhost"}, "For Kafka, run `beacon worker`"),
    ],
)
def test_a_wrong_choice_of_queue_is_explained(settings, problem, tmp_path):
    required = {"database-url": "postgresql:///", "encryption-keys": [generate_key()]}
    with pytest.raises(ConfigError, match=problem) as error:
        Tasks(Beacon(required | settings, folder=tmp_path))
    assert "hunter2" not in str(error.value)


@pytest.mark.parametrize("scheme", ["rediss", "amqps"])
@pytest.mark.parametrize(
    ("trusted", "name", "talks"),
    [(True, "127.0.0.1", True), (True, "other.test", False), (False, "127.0.0.1", False)],
)
def test_over_tls_nothing_is_said_to_a_broker_that_cannot_prove_its_name(
    scheme, trusted, name, talks, tmp_path, monkeypatch
):
    authority, context = trustme.CA(), ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    (authority if trusted else trustme.CA()).issue_cert(name).configure_cert(context)
    authority.cert_pem.write_to_path(tmp_path / "ca.pem")
    monkeypatch.setenv("SSL_CERT_FILE", str(tmp_path / "ca.pem"))

    def first_words():
        with server, suppress(OSError), context.wrap_socket(server.accept()[0], server_side=True) as peer:
            return peer.recv(100)

    server = socket.create_server(("127.0.0.1", 0))
    server.settimeout(10)
    url = f"{scheme}://:secret@127.0.0.1:{server.getsockname()[1]}"
    settings = {"database-url": "postgresql:///", "encryption-keys": [generate_key()], "broker-url": url}
    with ThreadPoolExecutor(1) as thread, Tasks(Beacon(settings, folder=tmp_path)).app as app:
        heard = thread.submit(first_words)
        with pytest.raises(OperationalError), app.connection() as connection:
            connection.ensure_connection(max_retries=0)
        assert bool(heard.result()) is talks


def test_beacon_worker_leaves_a_celery_broker_to_celery(rabbit):
    result = rabbit.cli("worker", timeout=30)
    assert result.returncode == 1
    assert "celery -A beacon worker" in result.stderr
