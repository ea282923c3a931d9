"""Email through SendGrid's v3 Mail Send API."""

import re
import secrets
from base64 import b64decode
from functools import cached_property
from typing import Annotated, Any

from msgspec import Raw, Struct
from msgspec.json import Decoder, encode
from pydantic import AfterValidator, SecretStr

from beacon.enums import Channel
from beacon.errors import BadSignature
from beacon.message import Message, Outcome, Verdict
from beacon.providers.base import Credential, HttpRequest, HttpResponse, Webhook
from beacon.providers.batching import Batch, BatchOptions, BatchProvider
from beacon.providers.verifying import CHANGES_SUPPRESSIONS, MISMATCH, Identifier, check_age, required
from beacon.providers.wire import JSON, decode, refusal, safe_filename
from beacon.receipt import Event, Receipt

_MAX_AGE_HOURS = 25  # Retries go on for 24.
_MAX_SUBSTITUTION_BYTES = 10_000

_MEANINGS = {
    401: (Verdict.ACCOUNT, "wrong key or no credit"),
    403: (Verdict.ACCOUNT, "sender not verified or account blocked"),
}
_EVENTS = {
    "processed": (Event.SENT, ""),
    "deferred": (Event.SENT, ""),
    "delivered": (Event.DELIVERED, ""),
    "spamreport": (Event.COMPLAINED, "sendgrid: marked as spam"),
    "unsubscribe": (Event.UNSUBSCRIBED, "sendgrid: unsubscribed"),
    "group_unsubscribe": (Event.UNSUBSCRIBED, "sendgrid: unsubscribed"),
}
_BOUNCES = {
    "bounce": (Event.BOUNCED, "sendgrid: bounced"),
    "blocked": (Event.FAILED, "sendgrid: blocked"),
    "expired": (Event.FAILED, "sendgrid: expired"),
}
_DROPS = {
    "bounced address": (Event.BOUNCED, "sendgrid: bounced before"),
    "invalid": (Event.BOUNCED, "sendgrid: invalid address"),
    "spam reporting address": (Event.COMPLAINED, "sendgrid: marked as spam before"),
    "unsubscribed address": (Event.UNSUBSCRIBED, "sendgrid: unsubscribed before"),
    "recipient list over package quota": (Event.FAILED, "sendgrid: over the plan's quota"),
}


def _verification_key(key: SecretStr) -> SecretStr:
    from cryptography.hazmat.primitives.asymmetric.ec import EllipticCurvePublicKey
    from cryptography.hazmat.primitives.serialization import load_der_public_key

    try:
        loaded = load_der_public_key(b64decode(key.get_secret_value(), validate=True))
    except ValueError:
        loaded = None
    if not isinstance(loaded, EllipticCurvePublicKey):
        raise ValueError("must be the Signed Event Webhook's verification key, in base64")
    return key


class SendGridOptions(BatchOptions):
    api_key: Credential
    webhook_key: Annotated[Credential, AfterValidator(_verification_key)] | None = None


class _Event(Struct, gc=False):
    event: str
    email: str | None = None
    beacon_id: Identifier | None = None
    sg_message_id: Identifier | None = None
    sg_event_id: Identifier | None = None
    type: str | None = None
    reason: str | None = None

    def receipt(self) -> Receipt | None:
        if self.event == "bounce":
            event, reason = _BOUNCES.get(self.type or "bounce", (Event.FAILED, "sendgrid: not delivered"))
        elif self.event == "dropped":
            event, reason = _DROPS.get((self.reason or "").lower(), (Event.FAILED, "sendgrid: dropped"))
        elif self.event in _EVENTS:
            event, reason = _EVENTS[self.event]
        else:
            return None
        return Receipt(
            event,
            id=self.beacon_id,
            message_id=(self.sg_message_id or "").partition(".")[0] or None,  # as in X-Message-Id
            address=self.email,
            reason=reason,
            dropped=self.event == "dropped" and event in (Event.COMPLAINED, Event.UNSUBSCRIBED),
            token=(self.sg_event_id or None) if event in CHANGES_SUPPRESSIONS else None,
        )


_POST = Decoder(list[Raw])  # Each event is decoded apart, so that a malformed one spoils no other.
_EVENT = Decoder(_Event)
# Half an emoji in any text would make the whole post unreadable, and the fields that we read hold none.
_SURROGATE = re.compile(rb"\\u[dD][89a-fA-F][0-9a-fA-F]{2}")


def _party(name: str | None, email: str) -> dict[str, str]:
    return {"email": email, "name": name} if name else {"email": email}


def _tags(batch: Batch) -> list[str]:
    """SendGrid looks for tags inside values too, and has no escape, so no user may be able to guess one."""
    secret = secrets.token_hex(8)
    return [f"-{secret}.{gap}-" for gap in range(len(batch.values[0]))]


class SendGrid(BatchProvider):
    name = "sendgrid"
    channel = Channel.EMAIL
    options_type = SendGridOptions

    def __init__(self, options: SendGridOptions, webhook_url: str | None) -> None:
        super().__init__(options, webhook_url)
        self._url = f"{options.base_url or 'https://api.sendgrid.com'}/v3/mail/send"
        self._headers = {"Authorization": f"Bearer {options.api_key.get_secret_value()}"} | JSON
        self._webhook_key = options.webhook_key
        self._sender_of = options.sender_of
        self._sender = Raw(encode(_party(options.from_name, options.from_email)))

    def build(self, message: Message) -> HttpRequest:
        mail: dict[str, object] = {
            "personalizations": [{"to": [{"email": message.to}], "custom_args": {"beacon_id": message.id}}],
            "subject": message.subject,
        }
        if message.headers:
            mail["headers"] = dict(message.headers)
        return self._request(mail, message, message.text, message.html)

    def fitting(self, batch: Batch) -> list[bool]:
        # Measured as JSON, which is never shorter than the text itself.
        room = _MAX_SUBSTITUTION_BYTES - len(encode(_tags(batch)))
        return [len(encode(values)) <= room for values in batch.values]

    def build_batch(self, batch: Batch) -> HttpRequest:
        tags = _tags(batch)
        personalizations = []
        for message, values in zip(batch.messages, batch.values, strict=True):
            own = {
                "to": [{"email": message.to}],
                "custom_args": {"beacon_id": message.id},
                "subject": message.subject,
            }
            if message.headers:
                own["headers"] = dict(message.headers)
            if tags:
                own["substitutions"] = dict(zip(tags, values, strict=True))
            personalizations.append(own)
        mail: dict[str, object] = {"personalizations": personalizations}
        return self._request(mail, batch.messages[0], batch.text.tagged(tags), batch.html.tagged(tags))

    def _request(self, mail: dict[str, object], message: Message, text: str, html: str) -> HttpRequest:
        """Adds what a batch's messages have in common."""
        # SendGrid refuses an empty part, and wants plain text ahead of HTML.
        parts = ("text/plain", text), ("text/html", html)
        mail["content"] = [{"type": type, "value": value} for type, value in parts if value]
        mail["from"] = self._sender
        if message.sender or message.sender_name:
            mail["from"] = _party(*self._sender_of(message))
        if message.reply_to:
            mail["reply_to"] = {"email": message.reply_to}
        if message.attachments:
            mail["attachments"] = [  # The encoder writes bytes in base64.
                {"content": each.content, "filename": safe_filename(each.filename), "type": each.content_type}
                for each in message.attachments
            ]
        if not message.track_clicks:
            mail["tracking_settings"] = {"click_tracking": {"enable": False, "enable_text": False}}
        return HttpRequest(self._url, self._headers, encode(mail))

    def classify(self, response: HttpResponse) -> Outcome:
        if response.status == 202:
            return Outcome(Verdict.SENT, "", response.headers.get("X-Message-Id"))
        return refusal(self.name, response, meaning=_MEANINGS.get(response.status))

    @property
    def expects_receipts(self) -> bool:
        return bool(self.webhook_url and self._webhook_key)

    def read_receipts(self, webhook: Webhook) -> list[Receipt]:
        self._verify(webhook)
        body = _SURROGATE.sub(rb"\\ufffd", webhook.body)
        events = (decode(_EVENT, raw) for raw in decode(_POST, body) or ())
        return [receipt for event in events if event and (receipt := event.receipt())]

    def _verify(self, webhook: Webhook) -> None:
        verifier = self._verifier
        timestamp = webhook.headers.get("X-Twilio-Email-Event-Webhook-Timestamp", "")
        signature = webhook.headers.get("X-Twilio-Email-Event-Webhook-Signature", "")
        check_age(timestamp, hours=_MAX_AGE_HOURS)
        try:
            matches = verifier.verify_signature(webhook.body.decode(), signature, timestamp)
        except ValueError:  # not UTF-8, or not base64
            matches = False
        if not matches:
            raise BadSignature(MISMATCH)

    @cached_property
    def _verifier(self) -> Any:
        key = required(self._webhook_key)
        from sendgrid.helpers.eventwebhook import EventWebhook

        return EventWebhook(key)
