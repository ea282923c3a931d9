"""The smtp provider, against a real server."""

from contextlib import ExitStack
from email import message_from_bytes, policy
from pathlib import Path

import pytest
import trustme
from hypothesis import example, given, settings
from hypothesis import strategies as st

from beacon.embedded import free_port
from beacon.enums import Channel
from beacon.errors import ConfigError
from beacon.message import Attachment, Message, Outcome, Verdict
from beacon.providers import open_provider
from beacon.providers.mime import as_email
from tests.providers.mail_server import mail_server

AUTHORITY = trustme.CA()


@pytest.fixture
def server(monkeypatch):
    with ExitStack() as stack:
        monkeypatch.setenv("SSL_CERT_FILE", stack.enter_context(AUTHORITY.cert_pem.tempfile()))
        yield lambda authority=AUTHORITY, **options: stack.enter_context(mail_server(authority, **options))


def smtp(settings, **keys):
    return open_provider(
        settings | keys, Channel.EMAIL, at="primary", folder=Path(), webhook_url=lambda _: None
    )


def email(id="d-1", to="ada@example.com", text="Hello", subject="News", **fields):
    return Message(id, Channel.EMAIL, to, text, subject, **fields)


@pytest.mark.parametrize("security", ["starttls", "tls", "none"])
def test_a_whole_email_arrives(security, server, send):
    mailbox = server(security=security)
    link = f"<https://example.com/{'x' * 150}>"
    message = email(
        text="Grüße\n.\n.dot",
        subject="Reçu 🎉",
        html="<p>Hi</p>",
        reply_to="help@example.com",
        sender="billing@pay.example.com",
        sender_name="Zoë, Billing",
        headers={"List-Unsubscribe": link},
        attachments=[Attachment("reçu.pdf", bytes(range(256)), "application/pdf")],
    )
    outcomes = send(smtp(mailbox.settings, security=security).transport, [message])
    assert outcomes == [Outcome(Verdict.SENT, "", "d-1@pay.example.com")]
    [envelope], [mail] = mailbox.envelopes, mailbox.mails
    assert (envelope.mail_from, envelope.rcpt_tos) == ("billing@pay.example.com", ["ada@example.com"])
    assert mail["From"].addresses[0].display_name == "Zoë, Billing"
    assert (mail["Subject"], mail["Reply-To"]) == ("Reçu 🎉", "help@example.com")
    assert mail["Message-ID"] == "<d-1@pay.example.com>"
    assert f"List-Unsubscribe: {link}\r\n".encode() in envelope.content
    assert mail.get_body("plain").get_content().splitlines() == ["Grüße", ".", ".dot"]
    assert mail.get_body("html").get_content().strip() == "<p>Hi</p>"
    [file] = mail.iter_attachments()
    assert (file.get_filename(), file.get_content()) == ("reçu.pdf", bytes(range(256)))


def test_a_connection_is_reused_and_replaced_once_the_server_hangs_up(server, send):
    mailbox = server()
    transport = smtp(mailbox.settings, **{"max-in-flight": 1}).transport
    assert {each.verdict for each in send(transport, [email(f"d-{n}") for n in range(5)])} == {Verdict.SENT}
    assert len(mailbox.peers) == 1
    mailbox.hang_up()
    assert send(transport, [email()])[0].verdict is Verdict.SENT
    assert (len(mailbox.peers), len(mailbox.envelopes)) == (2, 6)


@pytest.mark.parametrize(
    ("step", "answer", "verdict"),
    [
        ("MAIL", "451 4.3.0 later", Verdict.TRANSIENT),
        ("MAIL", "550 5.1.1 <ada@example.com> unknown", Verdict.ACCOUNT),
        ("RCPT", "550 5.1.1 <ada@example.com> unknown", Verdict.BAD_ADDRESS),
        ("RCPT", "550 5.1.1 <ada@example.com>: Sender address rejected", Verdict.ACCOUNT),
        ("RCPT", "550 ada@example.com is not 5.1.1", Verdict.REJECTED),
        ("RCPT", "552 5.2.2 <ada@example.com> is full", Verdict.REJECTED),
        ("RCPT", "554 5.7.1 <ada@example.com> relay denied", Verdict.NO_ROUTE),
        ("RCPT", "450 4.1.1 <ada@example.com> unverified", Verdict.TRANSIENT),
        ("RCPT", "drop", Verdict.TRANSIENT),
        ("DATA", "451 4.3.0 later", Verdict.TRANSIENT),
        ("DATA", "554 5.7.1 spam for ada@example.com", Verdict.REJECTED),
        ("DATA", "drop", Verdict.UNKNOWN),
    ],
)
def test_an_answer_is_classified_and_not_quoted(step, answer, verdict, server, send):
    mailbox = server()
    mailbox.answers[step] = answer
    transport = smtp(mailbox.settings).transport
    [outcome] = send(transport, [email()])
    assert outcome.verdict is verdict
    assert "example" not in outcome.reason
    mailbox.answers.clear()
    assert send(transport, [email()])[0].verdict is Verdict.SENT


@pytest.mark.parametrize(("step", "verdict"), [("RCPT", Verdict.TRANSIENT), ("DATA", Verdict.UNKNOWN)])
def test_a_time_out_is_doubtful_only_after_data(step, verdict, server):
    mailbox = server(security="none")
    mailbox.answers[step] = "hang"
    outcome = smtp(mailbox.settings, security="none", timeout="3s").protocol.send(email())
    assert (outcome.verdict, "TimeoutError" in outcome.reason) == (verdict, True)


@pytest.mark.parametrize("security", ["starttls", "tls"])
@pytest.mark.parametrize("flaw", [{"authority": trustme.CA()}, {"certified": "other.test"}])
def test_nothing_is_sent_past_a_bad_certificate(security, flaw, server):
    mailbox = server(security=security, **flaw)
    outcome = smtp(mailbox.settings, security=security).protocol.send(email())
    assert (outcome.verdict, mailbox.envelopes) == (Verdict.TRANSIENT, [])
    assert "SSLCertVerificationError" in outcome.reason


def test_by_default_nothing_is_sent_to_a_server_without_tls(server):
    mailbox = server(security="none")
    outcome = smtp(mailbox.settings).protocol.send(email())
    assert (outcome.verdict, mailbox.envelopes) == (Verdict.ACCOUNT, [])
    assert "STARTTLS" in outcome.reason


def test_a_wrong_or_missing_login_is_the_accounts_fault(server):
    settings = server().settings
    for keys in ({"password": "wrong"}, {"username": None, "password": None}):
        outcome = smtp(settings, **keys).protocol.send(email())
        assert (outcome.verdict, outcome.reason.endswith("not authorised")) == (Verdict.ACCOUNT, True)
    with pytest.raises(ConfigError, match="go together"):
        smtp(settings, password=None)
    assert "s3cret" not in repr(smtp(settings))


def test_a_server_that_is_down_is_transient():
    settings = {"name": "smtp", "host": "127.0.0.1", "port": free_port(), "from-email": "shop@example.com"}
    assert smtp(settings).protocol.send(email()).verdict is Verdict.TRANSIENT


@pytest.mark.parametrize(("offered", "verdict"), [(True, Verdict.SENT), (False, Verdict.NO_ROUTE)])
def test_an_address_beyond_ascii_needs_the_servers_support(offered, verdict, server):
    mailbox = server(enable_SMTPUTF8=offered)
    assert smtp(mailbox.settings).protocol.send(email(to="zoë@example.com")).verdict is verdict
    assert [each.rcpt_tos for each in mailbox.envelopes] == [["zoë@example.com"]] * offered


@settings(derandomize=True, deadline=None, max_examples=60)
@given(st.text(min_size=1).filter(str.strip))
@example("x\r\nBcc: eve@example.com")
@example("=?utf-8?q?x=0D=0ABcc:_eve@example.com?=")
def test_no_text_adds_a_header(text):
    message = email(subject=text, attachments=[Attachment(text, b"x")])
    raw = as_email(message, text, "shop@example.com", "d-1@example.com", utf8=False)
    mail = message_from_bytes(raw, policy=policy.default)
    assert set(mail) == {"From", "To", "Subject", "Date", "Message-ID", "MIME-Version", "Content-Type"}
    assert mail["Subject"] == " ".join(text.split())
    assert b"\nBcc" not in raw


@pytest.mark.parametrize("fields", [{"reply_to": "a@b.c\r\nBcc: e@b.c"}, {"headers": {"A\r\nBcc": "e@b.c"}}])
def test_a_broken_address_or_header_name_is_refused(fields, server):
    mailbox = server()
    assert smtp(mailbox.settings).protocol.send(email(**fields)).verdict is Verdict.REJECTED
    assert not mailbox.envelopes
