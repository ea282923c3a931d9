import re
from pathlib import Path

import pytest

from beacon.enums import Channel
from beacon.errors import ConfigError
from beacon.message import Outcome, Verdict
from beacon.providers import check_keys, open_provider
from beacon.providers.base import HttpProvider, HttpRequest


class Pager:
    def __init__(self, api_key):
        self.api_key = api_key

    def send(self, message):
        return self.api_key


class Gateway(HttpProvider):
    name = "gateway"
    channel = Channel.SMS

    def build(self, message):
        return HttpRequest(f"{self.options.base_url}/send", {}, self.webhook_url.encode())

    def classify(self, response):
        return Outcome(Verdict.SENT, message_id=response.body.decode())


def open_(values, channel=Channel.SMS, folder=Path()):
    return open_provider(values, channel, at="primary", folder=folder, webhook_url=lambda name: f"/{name}")


@pytest.mark.parametrize(
    ("values", "error"),
    [
        ({}, "primary.name: this key is required"),
        ({"name": "twillio"}, "primary.name: unknown provider 'twillio'; use console, termii, twilio"),
        ({"name": "sendgrid"}, "primary.name: sendgrid sends email, not sms"),
        ({"name": "twilio", "auth-tokn": ""}, "primary.auth-tokn: unknown key (did you mean auth-token?)"),
        ({"name": "console", "colour": 1}, "primary.colour: unknown key"),
    ],
)
def test_a_wrong_name_or_key_is_named(values, error):
    with pytest.raises(ConfigError, match=re.escape(error)):
        check_keys(values, Channel.SMS, "primary")


def test_values_are_checked_only_on_opening():
    values = {"name": "twilio", "auth_token": "t", "timeout": "${UNSET}"}
    check_keys(values, Channel.SMS, "primary")
    with pytest.raises(ConfigError, match=r"primary\.timeout: .*primary\.account-sid: this key is required"):
        open_(values)


@pytest.mark.parametrize(
    ("name", "keys", "error"),
    [
        ("twilio", {"auth_token": None}, "primary: set auth-token, or api-key and api-secret"),
        ("twilio", {"api_key": "SK1"}, "primary: api-key and api-secret go together"),
        ("twilio", {"from_number": None}, "primary: set from-number or messaging-service-sid"),
        ("sendgrid", {"api_key": "s3cret\r\nX: y"}, "primary.api-key: must be printable ASCII"),
        ("sendgrid", {"from_email": "Shop <a@example.com>"}, "primary.from-email: "),
        ("sendgrid", {"webhook_key": "s3cret"}, "primary.webhook-key: must be the Signed Event Webhook's"),
        ("mailgun", {"domain": "a.example.com/../b"}, "primary.domain: "),
        ("mailgun", {"webhook_key": ""}, "primary.webhook-key: must be printable ASCII"),
        ("termii", {"from": "Much too long a name"}, "primary.from: "),
        ("firebase", {"service_account_json": "s3cret"}, "primary.service-account-json: can't read"),
        ("firebase", {"service_account_json": __file__}, "primary.service-account-json: not a service"),
    ],
)
def test_a_wrong_value_is_named_and_not_quoted(name, keys, error, opened):
    with pytest.raises(ConfigError, match=re.escape(error)) as caught:
        opened(name, **keys)
    assert "s3cret" not in str(caught.value)


def test_a_damaged_private_key_is_found_on_opening(opened, tmp_path):
    (tmp_path / "bad.json").write_text('{"project_id": "a", "client_email": "b", "private_key": "c"}')
    with pytest.raises(ConfigError, match="private_key is not an RSA key"):
        opened("firebase", service_account_json="bad.json")


@pytest.mark.parametrize(("read", "meant"), [(14155550100, "+14155550100"), (894546, "894546")])
def test_a_sender_that_yaml_read_as_a_number_is_restored(read, meant, opened):
    assert opened("twilio", from_number=read).options.from_number == meant


@pytest.mark.parametrize("channel", Channel)
def test_the_console_serves_any_channel(channel):
    provider = open_({"name": "console"}, channel)
    assert (provider.name, provider.channel) == ("console", channel)


def test_a_hosts_class_is_called_with_its_own_keys(send):
    provider = open_({"name": Pager, "api-key": "k", "timeout": "3s"})
    assert (provider.name, provider.options.timeout, provider.options.max_in_flight) == ("Pager", 3, 16)
    assert send(provider.transport) == [Outcome(Verdict.SENT, message_id="k")]


def test_a_hosts_instance_is_used_as_it_is_under_its_own_name():
    pager = Pager("k")
    pager.name = "pager"
    provider = open_({"name": pager})
    assert (provider.name, provider.protocol) == ("pager", pager)


def test_a_hosts_http_provider_runs_on_the_engine(serve, send):
    server = serve(lambda request: request.answer(200, request.body))
    provider = open_({"name": Gateway, "base-url": server.url})
    assert send(provider.transport) == [Outcome(Verdict.SENT, message_id="/gateway")]
    provider.transport.close()


class Async:
    async def send(self, message): ...


@pytest.mark.parametrize(
    ("values", "error"),
    [
        ({"name": Pager}, "missing a required argument: 'api_key'"),
        ({"name": Pager, "api-key": "k", "typo": 1}, "unexpected keyword argument 'typo'"),
        ({"name": Pager("k"), "api-key": "k"}, "primary.api-key: unknown key"),
        ({"name": 7}, "no send"),
        ({"name": Async}, "not an async one"),
        ({"name": Gateway}, "gateway sends sms, not email"),
    ],
)
def test_a_hosts_provider_that_cannot_work_is_refused(values, error):
    with pytest.raises(ConfigError, match=error):
        open_(values, Channel.EMAIL)


def test_the_example_in_the_manual_is_loaded_by_its_path_and_sends(tmp_path, send, message):
    manual = (
        (Path(__file__).parents[2] / "docs" / "providers.md").read_text().partition("## Your own provider")[2]
    )
    (tmp_path / "spool_example.py").write_text(re.search(r"```python\n(.*?)```", manual, re.S)[1])
    provider = open_({"name": "spool_example:Spool", "spool-folder": str(tmp_path)}, folder=tmp_path)
    sent, long = send(provider.transport, [message("d-1"), message("d-2", text="x" * 161)])
    assert (provider.name, sent.verdict, long.verdict) == ("spool", Verdict.SENT, Verdict.REJECTED)
    assert (tmp_path / "d-1.sms").read_text() == "To: +14155550123\n\nHello"
