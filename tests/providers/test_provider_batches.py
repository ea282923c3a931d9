"""Batches, sent by the engine and expanded by the sandbox."""

import json
import queue
import time
from types import SimpleNamespace

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from msgspec import structs

from beacon.catalog import NotificationType
from beacon.composing import Composer
from beacon.context import EXTRAS
from beacon.enums import Channel, Priority
from beacon.message import Verdict
from beacon.payload import Destination
from beacon.providers import batching, engine, open_provider
from beacon.sandbox import Sandbox
from beacon.signing import Signer
from beacon.templates import Template

PROMO = NotificationType(transactional=False)
GREETING = Template(subject="For ${name}", text="Hi ${name}", html="<p>${name}</p>${unsubscribe_url}")


@pytest.fixture(scope="module")
def running():
    with Sandbox() as sandbox:
        yield sandbox


@pytest.fixture
def sandbox(running):
    running.clear()
    return running


@pytest.fixture(params=["sendgrid", "mailgun"])
def name(request):
    return request.param


@pytest.fixture
def connect(name, sandbox, tmp_path):
    transports = []

    def connect(**keys):
        values = sandbox.provider(name, tmp_path) | keys
        provider = open_provider(values, Channel.EMAIL, at="", folder=tmp_path, webhook_url=lambda _: None)
        transports.append(provider.transport)
        return provider.transport

    yield connect
    for transport in transports:
        transport.close()


def emails(contexts, template=GREETING, addresses=None):
    templates = SimpleNamespace(resolve=lambda *_: template)
    composer = Composer(templates, Channel.EMAIL, Signer(b"test"), "https://shop.example.com")
    addresses = addresses or [f"user{n}@example.com" for n in range(len(contexts))]
    return [
        composer.compose(n, "PROMO", PROMO, Priority.LOW, Destination(address, 0), context)
        for n, (address, context) in enumerate(zip(addresses, contexts, strict=True))
    ]


def people(count):
    return [{"name": f"User {n}"} for n in range(count)]


def arrived(sandbox):
    """What each recipient got, without what differs between any two sends."""
    found = [structs.replace(each, at=0, message_id="") for each in sandbox.received]
    return sorted(found, key=lambda each: each.id)


def text_of(*words):
    return st.lists(st.sampled_from(words), max_size=4).map("".join)


WORDS = ("a", " ", "\n", "é😀", "<b>&\"'\\", "20%", "-", "${a}", "${b}")
TRICKS = ("%", "%recip", "ient.v0%", "recipient.v1%", "%recipient.v0%", "%recipient%", "%unsubscribe_url%")
SOURCES = text_of(*WORDS, "${a}", "${b}", "${unsubscribe_url}") | text_of(*WORDS, *TRICKS)
VALUES = text_of(*WORDS) | text_of(*WORDS, *TRICKS)
EXTRA = st.sampled_from(
    [None] * 4
    + [{"reply_to": "help@example.com"}, {"reply_to": "%recipient.v0%@example.com"}]
    + [{"attachments": [["a.txt", content, "text/plain"]]} for content in (b"one", b"two")]
)
CONTEXTS = st.lists(st.fixed_dictionaries({"a": VALUES, "b": VALUES, EXTRAS: EXTRA}), min_size=2, max_size=6)


def test_a_batch_gives_each_recipient_what_a_single_send_would(connect, sandbox, send):
    together, singly = connect(), connect(max_batch=1)
    saved = []

    @settings(derandomize=True, deadline=None, max_examples=120, suppress_health_check=list(HealthCheck))
    @given(SOURCES, SOURCES, SOURCES, CONTEXTS)
    def check(subject, text, html, contexts):
        messages = emails(contexts, Template(subject=f"S{subject}", text=text, html=f"{html}."))
        results = []
        for transport, each in ((singly, [message.joined() for message in messages]), (together, messages)):
            sandbox.clear()
            assert {outcome.verdict for outcome in send(transport, each)} == {Verdict.SENT}
            results.append(arrived(sandbox))
        assert results[0] == results[1]
        saved.append(len(messages) - sandbox.requests())

    check()
    assert sum(map(bool, saved)) > 20, "too few of the examples were batches"


def test_one_request_carries_each_recipients_own_text_headers_and_id(connect, sandbox, send):
    messages = emails([{"name": f"<{n}> 5%"} for n in range(50)])
    send(connect(), messages)
    assert sandbox.requests() == 1
    for n, (message, got) in enumerate(zip(messages, sandbox.received, strict=True)):
        link = message.headers["List-Unsubscribe"].strip("<>")
        assert (got.to, got.id, got.headers) == (message.to, message.id, message.headers)
        assert (got.subject, got.text) == (f"For <{n}> 5%", f"Hi <{n}> 5%")
        assert got.html == f"<p>&lt;{n}&gt; 5%</p>{link}"


def test_bad_addresses_fail_alone_and_nothing_is_sent_twice(name, connect, sandbox, send):
    messages = emails(people(200))
    messages[7].to = "not..valid@example.com"
    sandbox.fail(name, code="to parameter is not a valid address", to=messages[150].to)
    outcomes = send(connect(), messages)
    failed = {n: each.verdict for n, each in enumerate(outcomes) if each.verdict is not Verdict.SENT}
    assert failed == {7: Verdict.REJECTED, 150: Verdict.REJECTED}
    good = [message.id for n, message in enumerate(messages) if n not in failed]
    assert sorted(each.id for each in sandbox.received) == sorted(good)
    assert sandbox.requests() < 40


@pytest.mark.parametrize(
    ("status", "verdict"),
    [(500, Verdict.UNKNOWN), (503, Verdict.TRANSIENT), (429, Verdict.THROTTLED), (401, Verdict.ACCOUNT)],
)
def test_any_other_failure_is_that_of_the_whole_batch(status, verdict, name, connect, sandbox, send):
    sandbox.fail(name, status=status)
    assert {outcome.verdict for outcome in send(connect(), emails(people(20)))} == {verdict}
    assert sandbox.requests() == 1


@pytest.mark.parametrize("name", ["mailgun"])
def test_a_domain_that_may_not_send_large_batches_sends_smaller_ones(connect, sandbox, send):
    sandbox.fail("mailgun", status=403, code="Domain is not allowed to send large batches yet")
    assert {outcome.verdict for outcome in send(connect(), emails(people(80)))} == {Verdict.SENT}
    assert len(sandbox.received) == 80


def test_no_part_of_a_refused_batch_begins_after_the_deadline(name, connect, sandbox, send):
    sandbox.fail(name, status=400)
    sandbox.slow(name, 1.2)
    outcomes = send(connect(), emails(people(20)), within=1)
    assert {outcome.reason for outcome in outcomes} == {f"{name}: not begun before the deadline"}
    assert sandbox.requests() == 1


def test_a_request_names_at_most_1000_recipients_and_none_twice(connect, sandbox, send):
    addresses = [f"user{n % 1100}@example.com" for n in range(1102)]
    send(connect(max_in_flight=5000), emails(people(1102), addresses=addresses))
    assert (sandbox.requests(), sandbox.refused) == (3, [])
    assert {each.text for each in sandbox.find(to=addresses[0])} == {"Hi User 0", "Hi User 1100"}


def test_max_in_flight_counts_messages(name, connect, sandbox):
    sandbox.hang(name, accept=True)
    transport, outcomes, messages = connect(max_in_flight=10), queue.Queue(), emails(people(32))
    for start in range(0, 32, 4):
        transport.start(messages[start : start + 4], time.monotonic() + 30, lambda _, it: outcomes.put(it))
    sandbox.wait_for(8)
    time.sleep(0.2)
    assert len(sandbox.received) == 8
    sandbox.recover()
    assert {outcomes.get(timeout=20).verdict for _ in messages} == {Verdict.SENT}


@pytest.mark.parametrize("name", ["sendgrid"])
def test_long_values_go_alone_unless_all_share_them(connect, sandbox, send):
    template = Template(subject="News", text="${name} ${story}")
    contexts = [each | {"story": "s" * 20_000} for each in [*people(5), {"name": "é" * 5_000}]]
    send(connect(), emails(contexts, template))
    assert (sandbox.requests(), sandbox.refused, len(sandbox.received)) == (2, [], 6)


def test_a_request_that_would_be_too_large_is_split_before_it_is_sent(connect, sandbox, send, monkeypatch):
    monkeypatch.setattr(engine, "MAX_BYTES", 10_000)
    send(connect(), emails(people(80)))
    assert (sandbox.requests(), len(sandbox.received)) == (8, 80)


def test_a_message_that_cannot_be_encoded_is_rejected_alone(connect, send):
    outcomes = send(connect(), emails([*people(3), {"name": "\ud800"}]))
    assert [outcome.verdict for outcome in outcomes] == [Verdict.SENT] * 3 + [Verdict.REJECTED]


def test_a_lone_message_is_no_batch(opened, name):
    messages = emails(people(1))
    assert list(batching.gather(opened(name).protocol, messages)) == messages


def test_recipients_do_not_see_each_other_even_if_their_emails_are_alike(opened):
    messages = emails(people(3), Template(subject="News", text="For all"))
    sendgrid, mailgun = opened("sendgrid").protocol, opened("mailgun").protocol
    [batch] = batching.gather(sendgrid, messages)
    mail = json.loads(sendgrid.build_batch(batch).body)
    assert [each["to"] for each in mail["personalizations"]] == [[{"email": each.to}] for each in messages]
    assert b'name="recipient-variables"' in mailgun.build_batch(batch).body


def test_a_sendgrid_tag_from_an_earlier_request_stays_text(opened):
    sendgrid = opened("sendgrid").protocol
    [batch] = batching.gather(sendgrid, emails(people(2)))
    first, second = (json.loads(sendgrid.build_batch(batch).body)["personalizations"][0] for _ in range(2))
    assert not first["substitutions"].keys() & second["substitutions"].keys()
