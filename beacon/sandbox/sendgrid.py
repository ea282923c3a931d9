"""SendGrid's v3 mail send, and its event webhook."""

import math
import re
import secrets
import time
from base64 import b64encode
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Annotated, Any

import msgspec
from aiohttp import web
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec
from msgspec import Meta, Struct

from beacon.message import Attachment
from beacon.sandbox.inbox import Received
from beacon.sandbox.provider import (
    EMAIL,
    JSON,
    Accepted,
    Fate,
    Post,
    Provider,
    Refusal,
    bearer_token,
    byte_size,
    is_header,
)

API_KEY = "SG.sandbox"
MAX_RECIPIENTS = 1000
MAX_ARGUMENT_BYTES = 10_000
MAX_NESTING = 4
"""SendGrid looks for tags inside values too."""
MAX_EXPANDED = 100_000
"""A longer text is not looked at again, since values that name each other multiply."""
MAX_SCHEDULE_SECONDS = 72 * 3600
RESERVED_HEADERS = frozenset(
    {"x-sg-id", "x-sg-eid", "received", "dkim-signature", "content-type", "content-transfer-encoding"}
    | {"to", "from", "subject", "reply-to", "cc", "bcc"}
)

MAX_EVENTS = 1000
# Fixed, like the other credentials, so that a config outlasts a restart of the sandbox.
SIGNING_KEY = ec.derive_private_key(int.from_bytes(b"sandbox-sendgrid-signing-key"), ec.SECP256R1())

_DELIVERED = {"event": "delivered", "response": "250 OK"}
EVENTS = {
    "delivered": [_DELIVERED],
    "complained": [_DELIVERED, {"event": "spamreport"}],
    "bounced": [{"event": "bounce", "type": "bounce", "status": "5.1.1", "reason": "550 5.1.1 No such user"}],
    "failed": [{"event": "bounce", "type": "blocked", "status": "5.7.1", "reason": "554 5.7.1 Refused"}],
}

Text = Annotated[str, Meta(min_length=1)]


class Address(Struct):
    email: Annotated[str, Meta(max_length=254)]
    name: str = ""


class Content(Struct):
    type: Text
    value: Text


class File(Struct):
    content: Annotated[bytes, Meta(min_length=1)]
    filename: Annotated[str, Meta(pattern=r"\A[^\r\n]+\Z")]
    type: Annotated[str, Meta(pattern=r"\A[^;\r\n]+\Z")] = "application/octet-stream"


class Envelope(Struct, kw_only=True):
    """The fields that a mail sets for all, and that a personalization may override."""

    subject: Text | None = None
    headers: dict[str, str] = {}
    custom_args: dict[str, str] = {}
    send_at: int = 0


class Personalization(Envelope, kw_only=True):
    to: Annotated[list[Address], Meta(min_length=1)]
    cc: list[Address] = []
    bcc: list[Address] = []
    sender: Address | None = msgspec.field(name="from", default=None)
    substitutions: dict[Text, str] = {}

    @property
    def recipients(self) -> list[Address]:
        return self.to + self.cc + self.bcc


class Switch(Struct):
    enable: bool = False


class MailSettings(Struct):
    sandbox_mode: Switch = msgspec.field(default_factory=Switch)


class TrackingSettings(Struct):
    click_tracking: Switch | None = None


class Mail(Envelope, kw_only=True):
    personalizations: Annotated[list[Personalization], Meta(min_length=1, max_length=MAX_RECIPIENTS)]
    sender: Address = msgspec.field(name="from")
    reply_to: Address | None = None
    content: list[Content] = []
    template_id: str | None = None
    attachments: list[File] = []
    categories: Annotated[list[Annotated[str, Meta(max_length=255)]], Meta(max_length=10)] = []
    mail_settings: MailSettings = msgspec.field(default_factory=MailSettings)
    tracking_settings: TrackingSettings = msgspec.field(default_factory=TrackingSettings)


class SendGrid(Provider):
    name = "sendgrid"
    channel = "email"
    path = "/v3/mail/send"
    batches_receipts = True

    def settings(self, url: str, folder: Path) -> dict[str, str]:
        public_key = SIGNING_KEY.public_key().public_bytes(
            serialization.Encoding.DER, serialization.PublicFormat.SubjectPublicKeyInfo
        )
        return {
            "api-key": API_KEY,
            "from-email": "noreply@example.com",
            "from-name": "Sandbox",
            "webhook-key": b64encode(public_key).decode(),
        }

    def addresses(self, fields: dict[str, Any]) -> list[str]:
        found = []
        with suppress(AttributeError, KeyError, TypeError):
            for each in fields["personalizations"]:
                for kind in ("to", "cc", "bcc"):
                    found += [str(address["email"]) for address in each.get(kind, ())]
        return found

    def accept(self, request: web.Request, fields: dict[str, Any] | None) -> Accepted:
        if bearer_token(request) != API_KEY:
            raise Refusal(401, "The provided authorization grant is invalid, expired, or revoked")
        if request.content_type != "application/json":
            raise Refusal(415, "Content-Type should be application/json.")
        mail = _read(fields)
        _check_addresses(mail)
        _check_content(mail)
        _check_envelopes(mail)
        if mail.mail_settings.sandbox_mode.enable:
            return Accepted([], web.Response(status=200))
        message_id = secrets.token_urlsafe(16)
        response = web.Response(status=202, headers={"X-Message-Id": message_id})
        return Accepted(list(self._messages(mail, message_id)), response)

    def error_body(self, refusal: Refusal) -> object:
        # SendGrid has no error codes, so a fault's code serves as the text.
        return {"errors": [{"message": str(refusal.code or refusal.reason), "field": refusal.field}]}

    def retry_headers(self, seconds: float) -> dict[str, str]:
        return {"X-RateLimit-Remaining": "0", "X-RateLimit-Reset": str(math.ceil(time.time() + seconds))}

    def receipts(self, fates: list[Fate], webhook: str) -> list[Post]:
        events = [_event(fate.message) | fields for fate in fates for fields in EVENTS[fate.event]]
        return [_signed(events[at : at + MAX_EVENTS], webhook) for at in range(0, len(events), MAX_EVENTS)]

    def _messages(self, mail: Mail, message_id: str) -> Iterator[Received]:
        bodies = {part.type: part.value for part in mail.content}
        files = tuple(Attachment(file.filename, file.content, file.type) for file in mail.attachments)
        clicks = mail.tracking_settings.click_tracking
        for each in mail.personalizations:
            arguments = mail.custom_args | each.custom_args
            sender = each.sender or mail.sender
            for address in each.recipients:
                yield Received(
                    provider=self.name,
                    channel=self.channel,
                    to=address.email,
                    subject=_substitute(each.subject or mail.subject, each.substitutions),
                    text=_substitute(bodies.get("text/plain"), each.substitutions),
                    html=_substitute(bodies.get("text/html"), each.substitutions),
                    headers=mail.headers | each.headers,
                    data=arguments,
                    sender=sender.email,
                    sender_name=sender.name or None,
                    reply_to=mail.reply_to.email if mail.reply_to else None,
                    attachments=files,
                    track_clicks=clicks is None or clicks.enable,
                    id=arguments.get("beacon_id"),
                    message_id=message_id,
                )


def _read(fields: dict[str, Any] | None) -> Mail:
    if fields is None:
        raise Refusal(400, "Bad Request")
    try:
        return msgspec.convert(fields, Mail)
    except msgspec.ValidationError as error:
        # From "… field `email` - at `$.personalizations[0].to[0]`" to personalizations.0.to.0.email.
        problem, _, where = str(error).partition(" - at ")
        path = re.findall(r"\w+", where) + re.findall(r"required field `(\w+)`", problem)
        raise Refusal(400, problem, field=".".join(path)) from None


def _check_addresses(mail: Mail) -> None:
    named = {"from": mail.sender, "reply_to": mail.reply_to}
    for index, each in enumerate(mail.personalizations):
        field = f"personalizations.{index}"
        named[f"{field}.from"] = each.sender
        for kind, addresses in (("to", each.to), ("cc", each.cc), ("bcc", each.bcc)):
            named |= {f"{field}.{kind}.{place}": address for place, address in enumerate(addresses)}
        if len({address.email.lower() for address in each.recipients}) < len(each.recipients):
            raise Refusal(400, "Each address must be unique between to, cc and bcc.", field=field)
    if sum(len(each.recipients) for each in mail.personalizations) > MAX_RECIPIENTS:
        raise Refusal(400, f"There may be at most {MAX_RECIPIENTS} recipients.", field="personalizations")
    for field, address in named.items():
        if address and not EMAIL.fullmatch(address.email):
            raise Refusal(400, "Does not contain a valid address.", field=f"{field}.email")


def _check_content(mail: Mail) -> None:
    if len(set(mail.categories)) < len(mail.categories):
        raise Refusal(400, "The categories must be unique.", field="categories")
    if mail.template_id:
        raise Refusal(400, "The template does not exist: the sandbox stores none.", field="template_id")
    if not mail.content:
        raise Refusal(400, "Unless a template_id is given, content is required.", field="content")
    ranks = [{"text/plain": 0, "text/html": 1}.get(part.type, 2) for part in mail.content]
    if ranks != sorted(ranks) or ranks.count(0) > 1 or ranks.count(1) > 1:
        reason = "If present, text/plain must be first, followed by text/html, followed by any other content."
        raise Refusal(400, reason, field="content")
    if not mail.subject and not all(each.subject for each in mail.personalizations):
        raise Refusal(400, "The subject is required.", field="subject")


def _check_envelopes(mail: Mail) -> None:
    _check_envelope(mail, "")
    for index, each in enumerate(mail.personalizations):
        prefix = f"personalizations.{index}."
        _check_envelope(each, prefix)
        limited = {"custom_args": mail.custom_args | each.custom_args, "substitutions": each.substitutions}
        for name, pairs in limited.items():
            if byte_size(pairs) > MAX_ARGUMENT_BYTES:
                raise Refusal(400, f"{name} may not exceed {MAX_ARGUMENT_BYTES} bytes.", field=prefix + name)


def _check_envelope(envelope: Envelope, prefix: str) -> None:
    for name, value in envelope.headers.items():
        if name.lower() in RESERVED_HEADERS:
            raise Refusal(400, f"The header {name} is reserved.", field=f"{prefix}headers")
        if not is_header(name, value):
            raise Refusal(400, "A header is malformed.", field=f"{prefix}headers")
    if envelope.send_at > time.time() + MAX_SCHEDULE_SECONDS:
        raise Refusal(400, "A mail can't be scheduled more than 72 hours ahead.", field=f"{prefix}send_at")


def _substitute(text: str | None, values: dict[str, str]) -> str | None:
    if not text or not values:
        return text
    tags = re.compile("|".join(map(re.escape, values)))
    for _ in range(MAX_NESTING):
        text, found = tags.subn(lambda tag: values[tag[0]], text)
        if not found or len(text) > MAX_EXPANDED:
            break
    return text


def _event(message: Received) -> dict[str, object]:
    return {
        **message.data,
        "email": message.to,
        "timestamp": int(time.time()),
        "sg_event_id": secrets.token_urlsafe(16),
        "sg_message_id": f"{message.message_id}.recvd-sandbox-1.0",
    }


def _signed(events: list[dict[str, object]], webhook: str) -> Post:
    body = msgspec.json.encode(events) + b"\r\n"
    timestamp = str(int(time.time()))
    signature = SIGNING_KEY.sign(timestamp.encode() + body, ec.ECDSA(hashes.SHA256()))
    headers = {
        "X-Twilio-Email-Event-Webhook-Timestamp": timestamp,
        "X-Twilio-Email-Event-Webhook-Signature": b64encode(signature).decode(),
    }
    return Post(webhook, body, JSON | headers, len(events))
