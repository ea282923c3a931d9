"""A Flask host with its own Celery, celeryconfig.py and provider, which also runs beat twice."""

import pytest
from celery import Celery, current_app
from redis import Redis

from beacon import Recipient, Status
from beacon.tasks import Tasks
from tests.system import new_phone

CELERYCONFIG = """
worker_concurrency = 6
broker_transport_options = {"socket_timeout": 7}
broker_url = "memory://"
task_always_eager = True
beat_schedule = {}
"""


@pytest.fixture(scope="module")
def host(make_system):
    with make_system(
        app="flask_host:create_app",
        resolver="flask_host:Preferences",
        dead_letter_hook="flask_host:on_dead_letter",
        retry={"attempts": 2, "first-delay": "50ms"},
        providers={
            "sms": {"primary": {"name": "flask_host:Spool", "spool-file": "spool.txt"}},
            "email": {"primary": {"name": "console"}},
        },
    ) as system:
        (system.folder / "celeryconfig.py").write_text(CELERYCONFIG)
        system.env["CELERY_BROKER_URL"] = system.broker.url.removesuffix("0") + "1"
        system.env["CELERY_CONFIG_MODULE"] = "celeryconfig"
        system.second_beat = system.celery("beat")
        system.start_workers()
        yield system


def spooled(host):
    return (host.folder / "spool.txt").read_text().splitlines()


def test_the_resolver_and_the_hosts_provider_run_inside_the_flask_app(host):
    key = host.send(user_id="u1")
    [delivery] = host.wait_for(key).deliveries
    assert (delivery.status, delivery.provider, delivery.provider_message_id) == (
        Status.SENT,
        "spool",
        "spool-1",
    )
    assert f"+14155550123 {key} from Flask" in spooled(host)


def test_the_console_provider_prints_the_message(host):
    key = host.send(type="PAYMENT_RECEIPT", user_id="u1")
    assert host.wait_for(key).status is Status.SENT
    assert "email to ada@example.com" in host.worker.output
    assert f"About {key}" in host.worker.output


def test_a_channel_without_a_provider_fails_with_that_reason(host):
    found = host.wait_for(host.send(to=Recipient(push_tokens=["token"]), channels=["push"]))
    assert (found.status, found.deliveries[0].reason) == (Status.FAILED, "no provider for push")


def test_two_beats_send_each_notification_once(host):
    keys = host.send_all(host.request(to=Recipient(phone=new_phone())) for _ in range(200))
    assert {host.wait_for(key).status for key in keys} == {Status.SENT}
    texts = [line.split()[1] for line in spooled(host)]
    assert {texts.count(key) for key in keys} == {1}
    assert host.beat.running
    assert host.second_beat.running


def test_the_hosts_own_tasks_go_to_its_own_broker_and_beacons_do_not(host):
    phone = new_phone()
    key = host.send(to=Recipient(phone=phone), context={"text": "refuse"})
    found = host.wait_for(key)
    assert found.status is Status.FAILED
    assert phone not in repr(found) + host.worker.output
    with Redis.from_url(host.env["CELERY_BROKER_URL"]) as own:
        host.wait(lambda: f"{key} from Flask" in str(own.lrange("celery", 0, -1)), "the hook's task")
        assert own.keys("*beacon*") == []


def test_celeryconfig_tunes_the_worker_but_cannot_redirect_it(host):
    assert host.sql("SELECT slots FROM beacon.worker") == [(6,)]
    conf = Tasks(host.beacon).app.conf
    assert conf.broker_transport_options["socket_timeout"] == 7
    assert conf.broker_transport_options["global_keyprefix"] == "beacon:"
    assert (conf.broker_url, conf.task_always_eager) == (host.broker.url, False)


def test_beacons_app_neither_becomes_the_current_one_nor_lends_its_tasks(host):
    before = current_app.main
    Tasks(host.beacon).app.finalize()
    assert current_app.main == before
    assert not [name for name in Celery(set_as_current=False).tasks if name.startswith("beacon")]
