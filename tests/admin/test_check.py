import json

from beacon.admin.check import check
from beacon.embedded import free_port
from beacon.encryption import generate_key


def problems(system):
    found = [each for each in check(system.config) if each.result == "problem"]
    assert all(each.fix for each in found)
    return {each.check: f"{each.detail}: {each.fix}" for each in found}


def test_a_running_system_passes_and_a_built_in_type_without_templates_is_a_note(system):
    system.wait_for(system.send(user_id=system.user()))
    result = system.cli("check", "--json")
    assert result.returncode == 0, result.stdout
    findings = {each["check"]: each for each in json.loads(result.stdout)}
    assert findings["resolver"]["detail"] == "it answers for a recent user"
    assert findings["templates"]["result"] == "note"


def test_each_problem_is_found_with_its_fix(idle):
    idle.send(user_id="ada")
    idle.settings["providers"]["sms"]["primary"]["auth-token"] = "${NO_SUCH_TOKEN}"
    idle.template("otp", {"sms": {"text": "Hello"}})
    idle.configure(
        encryption_keys=[generate_key()], resolver="nowhere:Users", types={"NEWS": {"channels": ["sms"]}}
    )
    result = idle.cli("check")
    assert result.returncode == 1
    for expected in (
        "NO_SUCH_TOKEN is not set",
        "is missing from encryption-keys",
        "Fix: run `celery -A beacon worker`",
        "Fix: run `celery -A beacon beat`",
        "can't load 'nowhere:Users'",
        "OTP has none for push",
        "NEWS has none for sms",
    ):
        assert expected in result.stdout


def test_a_wrong_schema_database_broker_or_config_is_named_without_its_password(idle):
    idle.configure(
        resolver=None, dead_letter_hook=None, broker_url=f"redis://:hunter2@127.0.0.1:{free_port()}"
    )
    idle.sql("UPDATE beacon.alembic_version SET version_num = '9999'")
    found = problems(idle)
    assert set(found) == {"database", "broker"}
    assert "upgrade Beacon" in found["database"]
    assert "hunter2" not in found["broker"]
    idle.sql("DROP SCHEMA beacon CASCADE")
    assert "beacon migrate" in problems(idle)["database"]
    idle.configure(database_url=f"postgresql://127.0.0.1:{free_port()}/none")
    assert "start PostgreSQL" in problems(idle)["database"]
    idle.config.write_text("leese: 3s")
    assert set(problems(idle)) == {"config"}


def test_a_beat_without_workers_is_told_from_no_beat(idle):
    idle.configure(resolver=None, dead_letter_hook=None)
    idle.celery("beat")
    found = idle.wait(
        lambda: "beat" not in (found := problems(idle)) and found, "beat's ticks to be seen", 60
    )
    assert "workers" in found
