from datetime import time

import pytest

from beacon import Beacon, Channel, ConfigError, Priority
from beacon.config_file import require_set
from beacon.encryption import generate_key

BASE = "database-url: ${DATABASE_URL}\nencryption-keys: ['${BEACON_KEY}']\n"


@pytest.fixture
def load(tmp_path, monkeypatch):
    monkeypatch.setenv("DATABASE_URL", "postgresql+psycopg2://app@localhost/app")
    monkeypatch.setenv("BEACON_KEY", generate_key())

    def load(text="", **environment):
        for name, value in environment.items():
            monkeypatch.setenv(name, value)
        (tmp_path / "beacon.yaml").write_text(BASE + text)
        return Beacon.from_config(tmp_path / "beacon.yaml")

    return load


def sms(beacon):
    return beacon.settings.providers[Channel.SMS].primary


def test_values_are_taken_as_typed(load):
    beacon = load(
        "sleeping-hours: {start: 22:00, end: 6:30}\ntypes: {NO: {priority: low}}\n"
        "providers: {sms: {primary: {name: twilio, from-number: +1234567890, auth-token: 0123}}}"
    )
    assert (beacon.settings.sleeping_hours.start, beacon.settings.sleeping_hours.end) == (
        time(22),
        time(6, 30),
    )
    assert beacon.catalog.require("NO").priority is Priority.LOW
    assert sms(beacon) == {"name": "twilio", "from-number": "+1234567890", "auth-token": "0123"}


@pytest.mark.parametrize("secret", ["a #b: c", "$1${BEACON_KEY}\\1", "*x", "null", "'\"{["])
def test_a_secret_from_the_environment_is_intact_and_never_shown(load, secret):
    beacon = load("providers: {sms: {primary: {name: twilio, auth-token: '${TOKEN}'}}}", TOKEN=secret)
    assert sms(beacon)["auth-token"] == secret
    assert "auth-token" not in repr(beacon.settings)


def test_defaults_paths_and_sqlalchemy_urls_are_understood(load, tmp_path):
    settings = load("lease: ${NOT_SET:-2m}\ntemplates: texts").settings
    assert (settings.lease, settings.templates) == (120, tmp_path / "texts")
    assert settings.database_url.get_secret_value() == "postgresql://app@localhost/app"


def test_a_built_in_type_keeps_what_is_not_changed(load):
    kind = load("types: {otp: {channels: [email]}}").catalog.require("OTP")
    assert (kind.priority, kind.channels) == (Priority.HIGH, (Channel.EMAIL,))


@pytest.mark.parametrize(
    ("text", "problem"),
    [
        ("resolvr: a:b", r"resolvr: unknown key \(did you mean resolver"),
        ("retry: {atempts: 3}", r"retry\.atempts: unknown key"),
        ("providers: {sms: {primary: {name: twilio, auth-tokn: x}}}", r"sms\.primary\.auth-tokn"),
        ("providers: {sms: {primary: {name: sendgrid}}}", "sends email, not sms"),
        ("broker-url: ${NOT_SET}", "broker-url: the environment variable NOT_SET"),
        ("lease: 30", "lease: write a duration"),
        ("lease: 5s\nlease: 6s", "line 4: lease is given twice"),
        ("default-timezone: Mars/Olympus", "default-timezone"),
        ("default-timezone: America", "default-timezone"),
        ("types: {A: {priority: urgent}}", r"types\.A\.priority"),
    ],
)
def test_a_mistake_is_named(load, text, problem):
    with pytest.raises(ConfigError, match=problem):
        load(text)


@pytest.mark.parametrize("value", ["'${NOT_SET}'", "{keys: ['${NOT_SET}']}"])
def test_a_providers_unset_variable_stops_only_a_process_that_opens_the_provider(load, value):
    beacon = load(f"providers: {{sms: {{primary: {{name: 'my:Provider', login: {value}}}}}}}")
    with pytest.raises(ConfigError, match=r"primary\.login.*NOT_SET"):
        require_set(sms(beacon))


@pytest.mark.parametrize(
    ("text", "environment", "place"),
    [
        ("broker-url: *hunter2", {}, "line 3"),
        ("broker-url: !hunter2", {}, "line 3"),
        ("broker-url: redis://:hunter2#x@localhost", {}, "broker-url"),
        ("broker-url: kafka://me:12?hunter2@localhost", {}, "broker-url"),
        ("broker-url: redis://:hunter2/x@localhost", {}, "broker-url"),
        ("", {"DATABASE_URL": "postgresql://app:x@hunter2@localhost/app"}, "database-url"),
        ("", {"DATABASE_URL": "postgresql://app:hunter2/x@localhost/app"}, "database-url"),
        ("", {"BEACON_KEY": "hunter2"}, "encryption-keys"),
    ],
)
def test_a_secret_that_cannot_be_read_is_refused_without_being_quoted(load, text, environment, place):
    with pytest.raises(ConfigError, match=place) as caught:
        load(text, **environment)
    assert "hunter2" not in str(caught.value)


@pytest.mark.parametrize(
    "url",
    [
        "postgresql://app:a#b:c$d%40@localhost:5432/app",
        "postgresql://localhost:5432,[::1]:5433/app?user=me@home",
        "postgresql:///app?host=/run/postgresql",
        "host=localhost dbname=app password=a@b/c",
    ],
)
def test_every_form_of_postgres_address_is_kept_as_it_is(load, url):
    assert load(DATABASE_URL=url).settings.database_url.get_secret_value() == url
