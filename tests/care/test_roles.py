import subprocess
from contextlib import closing

import psycopg
import pytest
from click.testing import CliRunner
from psycopg import sql
from psycopg.conninfo import make_conninfo

from beacon import Beacon, BroadcastRequest, Channel, Status
from beacon.cli import main
from beacon.receipt import Event, Receipt
from beacon.store import receipts
from tests.care.steps import command, count
from tests.system import new_phone, unique


def printed(*arguments):
    result = CliRunner().invoke(main, ["-c", "no-such-file.yaml", *arguments])
    assert result.exit_code == 0, result.output
    return result.stdout


def test_the_printed_migration_gives_the_same_schema(idle, postgres, psql):
    def dump(url):
        arguments = [postgres.program("pg_dump"), "--schema=beacon", url]
        lines = subprocess.run(arguments, check=True, capture_output=True, text=True).stdout.splitlines()
        return [line for line in lines if "restrict " not in line and not line[:4].isdigit()]

    url = postgres.create_database()
    psql(url, printed("migrate", "--sql"))
    assert dump(url) == dump(idle.database_url)
    idle.configure(database_url=url)
    assert command(idle, "migrate").exit_code == 0


def test_a_migration_gives_up_on_a_table_that_is_in_use(idle):
    with idle.connect() as busy:
        busy.execute("LOCK beacon.alembic_version")
        result = command(idle, "migrate", "--lock-timeout", "50ms")
    assert (result.exit_code, "raise --lock-timeout" in result.output) == (1, True)


@pytest.mark.parametrize(
    "arguments",
    [
        ["grants"],
        ["grants", "--app", "public"],
        ["grants", "--web", ""],
        ["migrate", "--sql", "--lock-timeout", "x"],
    ],
)
def test_bad_arguments_print_no_sql(arguments):
    result = CliRunner().invoke(main, arguments)
    assert (result.stdout, "Error: " in result.stderr) == ("", True)


def test_each_role_does_its_work_and_no_more(idle, psql):
    roles = {name: unique(f'{name} "role"; ') for name in ("app", "web", "worker")}
    for role in roles.values():
        idle.sql(sql.SQL("CREATE ROLE {} LOGIN PASSWORD 'test'").format(sql.Identifier(role)))
    psql(idle.database_url, printed("grants", *(f"--{name}={role}" for name, role in roles.items())))
    urls = {
        name: make_conninfo(idle.database_url, user=role, password="test") for name, role in roles.items()
    }
    idle.template("note", {"inbox": {"title": "Note", "text": "${text}"}, "sms": {"text": "${text}"}})
    note = {"channels": ["inbox", "sms"], "escalate": {"after": "1h"}}
    idle.configure(database_url=urls["worker"], types={"NOTE": note})
    phone = new_phone()
    user = idle.user(phone=phone)

    with (
        closing(Beacon(idle.settings | {"database-url": urls["app"]})) as app,
        closing(Beacon(idle.settings | {"database-url": urls["web"]})) as web,
    ):
        with psycopg.connect(urls["app"]) as connection:
            request = idle.request("sent", user_id=user, channels=["sms"])
            assert [app.send(connection, request).duplicate for _ in range(2)] == [False, True]
            app.send(connection, idle.request("cancelled", user_id=user))
            app.cancel(connection, "cancelled")
            app.broadcast(connection, BroadcastRequest(idempotency_key="all", type="NOTE", audience=[user]))
            filters = [{"name": "price", "type": "int", "operator": "lt", "value": "5"}]
            app.subscriptions.add(connection, user_id=user, filters=filters)
        assert web.suppressions.add(new_phone())
        idle.start_workers("-c", "4")
        [sent] = idle.wait_for("sent", Status.SENT).deliveries
        idle.wait_for("cancelled", Status.CANCELLED)
        idle.wait(
            lambda: count(idle, "notification_status WHERE channel = 'inbox' AND status = 'SENT'"), "inbox"
        )
        assert idle.texts(phone) == ["sent"]

        assert len(web.inbox.list(user).entries) == web.inbox.mark_read(user) == 1
        delivered = Receipt(Event.DELIVERED, web.signer.message_id(sent.id), token="once")
        early = Receipt(Event.BOUNCED, None, message_id="early", address=phone)
        receipts.record(web.database, web.signer, "twilio", Channel.SMS, [delivered, early], echoes_id=False)
        assert app.status("sent").status is Status.DELIVERED
        assert app.broadcast_progress("all").users == 1
    idle.wait(lambda: count(idle, "notification WHERE context = ''"), "upkeep to erase a context")
    assert command(idle, "keys", "rotate").exit_code == 0
    assert idle.beacon.forget(user).notifications == 3
    assert "permission denied" not in idle.worker.output

    payloads = [
        "outbox.context",
        "outbox.envelope",
        "notification.context",
        "notification_status.destination",
    ]
    reads = ["SELECT {1} FROM beacon.{0}".format(*each.split(".")) for each in payloads]
    changes = ["CREATE TABLE beacon.more ()", "DROP TABLE beacon.inbox", "DELETE FROM beacon.alembic_version"]
    refused = {
        "app": [*reads, *changes, "TABLE beacon.inbox", "TABLE beacon.secret", "DELETE FROM beacon.outbox"],
        "web": [*reads, *changes, "DELETE FROM beacon.secret"],
        "worker": changes,
    }
    for name, statements in refused.items():
        with psycopg.connect(urls[name], autocommit=True) as connection:
            for statement in statements:
                with pytest.raises(psycopg.errors.InsufficientPrivilege):
                    connection.execute(statement)
