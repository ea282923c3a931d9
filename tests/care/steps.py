"""The pipeline, turned by hand in the test's own process."""

from click.testing import CliRunner

from beacon import NotificationPreference
from beacon.cli import main
from beacon.pipeline.duties import STEPS
from beacon.pipeline.relay import Relay
from beacon.pipeline.runtime import Runtime
from beacon.pipeline.upkeep import keep_up
from beacon.testing.memory import MemoryQueue


class Users:
    def resolve(self, user_id):
        return NotificationPreference(user_id=user_id, phone="+14155550123")


SETTINGS = {
    "resolver": "tests.care.steps:Users",
    "dead_letter_hook": None,
    "types": {
        "NOTE": {"channels": ["inbox"]},
        "NEWS": {"channels": ["inbox"], "digest": {"window": "1h"}},
    },
}


def prepare(system):
    system.configure(**SETTINGS)
    for name in ("note", "news", "news_digest"):
        system.template(name, {"inbox": {"title": "Note", "text": "${text}"}})
    return system


def publish(beacon):
    queue = MemoryQueue()
    Relay(Runtime(beacon), queue.publish).run()
    return queue.take_due(0)


def work(beacon):
    """Until nothing is due."""
    runtime = Runtime(beacon)
    while batches := publish(beacon):
        for batch in batches:
            STEPS[batch.lane.stage].run(runtime, batch.id)


def command(system, *arguments):
    return CliRunner().invoke(main, ["-c", str(system.config), *arguments])


def count(system, table):
    return system.sql(f"SELECT count(*) FROM beacon.{table}")[0][0]


def age(system, days):
    columns = (
        "notification.created_at notification_status.updated_at cancellation.created_at inbox.created_at"
    )
    for table, column in (each.split(".") for each in columns.split()):
        system.sql(f"UPDATE beacon.{table} SET {column} = {column} - make_interval(days => %s)", days)


def one_pass(system):
    system.sql("UPDATE beacon.pruning SET due_at = '-infinity'")
    runtime = Runtime(system.beacon)
    while system.sql("SELECT FROM beacon.pruning WHERE due_at = '-infinity'"):
        keep_up(runtime)
