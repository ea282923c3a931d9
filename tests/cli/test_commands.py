import json

import pytest
from click.testing import CliRunner

from beacon import Recipient, Status
from beacon.cli import main
from tests.system import new_phone, unique


@pytest.fixture
def run(system):
    def run(*arguments, exit_code=0):
        result = CliRunner().invoke(main, ["-c", str(system.config), *arguments], catch_exceptions=False)
        assert result.exit_code == exit_code, result.output
        return result.output

    return run


def test_send_then_status(system, run):
    phone, key = new_phone(), unique("[bold]")
    send = ("send", "--type", "otp", "--phone", phone, "--key", key, "--context", '{"text": 12.50}')
    sent = json.loads(run(*send, "--json"))
    system.wait_for(key)

    assert system.texts(phone) == ["12.50"]
    found = json.loads(run("status", key, "--json"))
    assert (found["id"], found["key"], found["status"]) == (sent["id"], key, "SENT")
    expected = {
        "channel": "sms",
        "status": "SENT",
        "provider": "twilio",
        "attempts": 1,
        "due_at": None,
        "reason": None,
    }
    assert [{name: each[name] for name in expected} for each in found["deliveries"]] == [expected]
    assert run("status", key).split()[-6:] == ["sms", "SENT", "twilio", "1", "-", "-"]
    assert "already used" in run(*send)


def test_dead_letters_are_listed_and_replayed(system, run):
    phone = new_phone()
    system.sandbox.fail("twilio", status=400, to=phone)
    key = system.send(unique("[red]"), to=Recipient(phone=phone))
    system.wait_for(key)

    [letter] = [each for each in json.loads(run("dlq", "list", "--json")) if each["key"] == key]
    table = run("dlq", "list")
    assert key in table
    assert phone not in table
    assert run("dlq", "replay", str(letter["id"])) == "Replayed 1.\n"
    assert system.wait_for(key).status is Status.SENT
    assert "no such dead letter" in run("dlq", "replay", "--key", key, exit_code=1)


@pytest.mark.parametrize(
    ("command", "exit_code", "problem"),
    [
        ("status never-sent", 1, "no notification has the key"),
        ("send --type OTP", 2, "either --user or an address"),
        ("send --type OPT --user u", 1, "unknown type OPT"),
        ("send --type OTP --phone 12", 1, "invalid phone number"),
        ("send --type OTP --user u --key=", 1, "idempotency_key"),
        ("send --type OTP --user u --at 2030-01-01T09:00", 1, "time zone"),
        ("send --type OTP --user u --at soon", 2, "--at"),
        ("send --type OTP --user u --context code", 2, "NAME=VALUE"),
        ("send --type OTP --user u --context {", 2, "--context"),
        ("dlq replay", 2, "--all"),
        ("dlq replay 1 --all", 1, "not in several ways"),
    ],
)
def test_a_mistake_gets_a_message_and_no_traceback(run, command, exit_code, problem):
    assert problem in run(*command.split(), exit_code=exit_code)
