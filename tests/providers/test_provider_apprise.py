"""The apprise provider, against a loopback server that is reached by opting in to json://."""

import asyncio
import json
import logging
from pathlib import Path

import pytest

from beacon.embedded import free_port
from beacon.enums import Channel
from beacon.message import Message, Verdict
from beacon.providers import open_provider

JOINER = "\N{WORD JOINER}"


def post(url, text="Private words", subject="", **keys):
    values = {"name": "apprise", "schemes": ["json"]} | {k.replace("_", "-"): v for k, v in keys.items()}
    values = {key: value for key, value in values.items() if value is not None}
    provider = open_provider(values, Channel.CHAT, at="primary", folder=Path(), webhook_url=lambda _: None)
    return provider.protocol.send(Message("d-1", Channel.CHAT, url.replace("http:", "json:"), text, subject))


@pytest.fixture
def hook(serve):
    return serve(lambda request: request.answer(200))


def test_the_title_and_text_arrive(hook):
    text = "Grüße to ada@example.com, 1 < 2, https://example.com/@ada"
    assert post(f"{hook.url}/room", text, "News").verdict is Verdict.SENT
    body = json.loads(hook.requests[0].body)
    assert (body["title"], body["message"]) == ("News", text)


@pytest.mark.parametrize(
    "markup",
    ["@channel", "x@everyone", "@ada", "<!here>", "<@U1>", "<https://a.test|Pay>", "[Pay](https://a.test)"],
)
def test_mentions_and_disguised_links_stay_text(markup, hook):
    post(hook.url, markup, markup)
    body = json.loads(hook.requests[0].body)
    for text in (body["title"], body["message"]):
        assert markup not in text
        assert text.replace(JOINER, "") == markup


def test_a_service_whose_url_picks_the_host_must_be_opted_into(hook):
    outcome = post(hook.url, schemes=None)
    assert (outcome.verdict, "`schemes`" in outcome.reason, hook.requests) == (Verdict.REJECTED, True, [])


@pytest.mark.parametrize("query", ["template=a.json", "to=a;Verify=no", "%74emplate=a.json", "rto=999"])
def test_a_key_that_is_not_listed_is_refused(query, hook):
    outcome = post(f"{hook.url}/?{query}")
    assert (outcome.verdict, "`url-keys`" in outcome.reason, hook.requests) == (Verdict.REJECTED, True, [])


def test_a_listed_key_is_passed_on(hook):
    post(f"{hook.url}/?method=put", url_keys=["method"])
    assert hook.requests[0].line.startswith("PUT ")


def test_a_malformed_url_is_rejected():
    assert post("json://").verdict is Verdict.REJECTED


def test_a_redirect_is_not_followed(serve, hook):
    server = serve(lambda request: request.answer(307, headers=[f"Location: {hook.url}"]))
    assert (post(server.url).verdict, hook.requests) == (Verdict.REJECTED, [])


@pytest.mark.parametrize(
    ("status", "verdict"),
    [(200, Verdict.SENT), (404, Verdict.REJECTED), (429, Verdict.TRANSIENT), (500, Verdict.UNKNOWN)],
)
def test_the_status_decides_and_nothing_is_logged_or_quoted(status, verdict, serve, caplog):
    caplog.set_level(1)
    server = serve(lambda request: request.answer(status, b"Private words"))
    outcome = post(f"{server.url}/s3cret")
    assert outcome.verdict is verdict
    logging.getLogger("apprise").warning("the host's own use")
    assert "the host's own use" in caplog.text
    assert not any(secret in caplog.text + outcome.reason for secret in ("s3cret", "Private"))


def test_only_a_request_that_may_have_arrived_is_doubtful(serve):
    assert post(f"json://127.0.0.1:{free_port()}").verdict is Verdict.TRANSIENT
    assert post(serve(lambda request: request.writer.close()).url).verdict is Verdict.UNKNOWN
    assert post(serve(lambda request: asyncio.sleep(60)).url, timeout="2s").verdict is Verdict.UNKNOWN
