import json

import pytest
from click.testing import CliRunner

from beacon.cli import main
from tests.admin.test_queries import add_dead_letters


@pytest.fixture(scope="module")
def run(make_system):
    with make_system() as system:
        add_dead_letters(system, "[red]refused", "[red]refused", "other")
        system.send("receipt-1", user_id="ada")
        yield lambda *arguments: CliRunner().invoke(main, ["-c", str(system.config), *arguments])


@pytest.mark.parametrize(
    ("command", "code", "shown"),
    [
        ("overview", 3, "The relay never ran"),
        ("activity", 0, "FAILED"),
        ("providers", 0, "twilio"),
        ("search ada", 0, "receipt-1"),
        ("search nobody", 1, "No notification"),
        ("timeline receipt-1", 0, "CREATED"),
        ("dlq groups", 0, "Reason"),
        ("suppressions list", 0, "No suppressions"),
        ("broadcast list", 0, "No broadcasts"),
        ("preview otp email --context text=you", 0, "About you"),
        ("files", 0, "No files"),
    ],
)
def test_each_query_prints_a_table_or_json_with_the_same_exit_code(run, command, code, shown):
    table, as_json = run(*command.split()), run(*command.split(), "--json")
    assert (table.exit_code, as_json.exit_code) == (code, code)
    assert shown in table.stdout
    assert isinstance(json.loads(as_json.stdout), list | dict)


@pytest.mark.parametrize(
    ("command", "code", "said"),
    [
        ("timeline nothing", 1, "no notification has"),
        ("pause fax", 1, "is not a channel"),
        ("activity --minutes 0", 1, "minutes must be"),
        ("preview nothing sms", 1, "no sms template"),
        ("dlq discard", 2, "give ids"),
        ("dlq discard --reason nothing", 1, "no such dead letter"),
    ],
)
def test_a_mistake_is_named(run, command, code, said):
    result = run(*command.split())
    assert result.exit_code == code
    assert said in result.stderr


def test_dead_letters_are_dealt_with_by_reason(run):
    assert "[red]refused" in run("dlq", "groups").stdout
    assert run("dlq", "discard", "--reason", "[red]refused").stdout == "Discarded 2.\n"
    assert json.loads(run("dlq", "replay", "--reason", "other", "--json").stdout) == {"replayed": 1}
    assert run("dlq", "list").stdout == "No dead letters.\n"


def test_a_pause_shows_in_the_overview(run):
    assert run("pause", "email").stdout == "Paused.\n"
    stages = json.loads(run("overview", "--json").stdout)["stages"]
    assert [each["stage"] for each in stages if each["paused"]] == ["email"]
    assert run("resume", "email").stdout == "Resumed.\n"
