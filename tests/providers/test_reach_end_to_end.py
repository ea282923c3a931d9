"""Attachments, senders, SMTP, chat and Jinja, from a commit through real workers."""

import json
import time

import pytest
import trustme

from beacon import Attachment, Recipient, Status
from tests.providers.mail_server import mail_server
from tests.system import new_email, new_phone, unique

PDF = Attachment("invoice.pdf", bytes(range(256)) * 100, "application/pdf")
SENDER = {"email": "billing@example.com", "name": "Billing", "sms": "Billing"}
TYPES = {
    "INVOICE": {
        "channels": ["email", "sms", "push", "chat"],
        "sender": SENDER,
        "track-clicks": False,
        "ttl": "1h",
    },
    "COMMENT": {"channels": ["email"], "digest": {"window": "2s"}},
}


@pytest.fixture(scope="module")
def reach(make_system):
    """Email goes to SendGrid, and to an SMTP server when that fails."""
    authority = trustme.CA()
    with authority.cert_pem.tempfile() as trusted, mail_server(authority) as mailbox:

        def providers(system):
            given = system.settings["providers"]
            given["email"]["fallback"] = mailbox.settings
            return given | {"chat": {"primary": {"name": "apprise", "schemes": ["json"]}}}

        with make_system(providers=providers, types=TYPES, template_engine="jinja", lease="30s") as system:
            system.env["SSL_CERT_FILE"], system.mailbox = trusted, mailbox
            plain = {"text": "Due: {{ text | upper }}"}
            email = plain | {"subject": "Invoice", "html": "<p>{{ text }}</p>"}
            system.template("invoice", {"email": email, "sms": plain, "push": plain, "chat": plain})
            system.template("comment", {"email": {"subject": "A comment", "text": "{{ by }}"}})
            loop = "{% for event in events %}<li>{{ event.by }}</li>{% endfor %}"
            system.template("comment_digest", {"email": {"subject": "{{ count }} comments", "html": loop}})
            system.start_workers("--loglevel", "debug")
            yield system


def test_each_channel_gets_the_extras_that_are_for_it(reach):
    to = Recipient(email=new_email(), phone=new_phone(), push_tokens=[unique()])
    extras = {"attachments": [PDF], "reply_to": "help@example.com", "data": {"screen": "invoice"}}
    reach.send(type="INVOICE", to=to, context={"text": "a & b"}, **extras)
    [mail], [sms], [push] = (
        reach.sandbox.wait_for(to=each, timeout=60) for each in (to.email, to.phone, *to.push_tokens)
    )
    assert (mail.text, mail.html) == ("Due: A & B", "<p>a &amp; b</p>")
    assert (mail.sender, mail.sender_name, mail.reply_to) == (
        "billing@example.com",
        "Billing",
        "help@example.com",
    )
    assert (mail.attachments, mail.track_clicks) == ((PDF,), False)
    assert (sms.sender, push.data["screen"]) == ("Billing", "invoice")
    assert [sms.expires_at, push.expires_at] == pytest.approx([time.time() + 3600] * 2, abs=120)


def test_a_jinja_digest_loops_over_its_events(reach):
    user = reach.user(email=(address := new_email()))
    reach.send_all(reach.request(type="COMMENT", user_id=user, context={"by": by}) for by in ("Ada", "<Bo>"))
    [mail] = reach.sandbox.wait_for(to=address, timeout=60)
    assert (mail.subject, mail.html) == ("2 comments", "<li>Ada</li><li>&lt;Bo&gt;</li>")


def test_chat_reaches_a_users_url_and_leaves_no_trace_in_the_log(reach, serve):
    hook = serve(lambda request: request.answer(200))
    user = reach.user(chat=f"{hook.url.replace('http', 'json')}/s3cret-room")
    key = reach.send(type="INVOICE", user_id=user, context={"text": "hush"})
    reach.wait_for(key, Status.SENT, timeout=60)
    assert [json.loads(each.body)["message"] for each in hook.requests] == ["Due: HUSH"]
    assert not any(secret in reach.worker.output for secret in ("s3cret-room", "HUSH"))


def test_smtp_takes_over_with_the_whole_email_and_reports_a_dead_address(reach):
    reach.sandbox.fail("sendgrid", status=503, times=None)
    try:
        key = reach.send(
            type="INVOICE", to=Recipient(email=new_email()), attachments=[PDF], reply_to="help@example.com"
        )
        assert reach.wait_for(key, Status.SENT, timeout=60).deliveries[0].provider == "smtp"
        [mail] = reach.mailbox.mails
        assert (mail["From"], mail["Reply-To"]) == ("Billing <billing@example.com>", "help@example.com")
        assert [file.get_content() for file in mail.iter_attachments()] == [PDF.content]

        reach.mailbox.answers["RCPT"] = "550 5.1.1 No such user"
        key = reach.send(type="INVOICE", to=Recipient(email=new_email()))
        assert reach.wait_for(key, timeout=60).deliveries[0].status is Status.BOUNCED
    finally:
        reach.sandbox.recover()
