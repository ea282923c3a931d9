"""Email through Mailgun's Messages API."""

import re
from email.utils import formataddr
from typing import Annotated

from msgspec import Raw, Struct, field
from msgspec.json import Decoder, encode
from pydantic import Field

from beacon.enums import Channel
from beacon.errors import BadSignature
from beacon.message import Message, Outcome, Verdict
from beacon.providers.base import Credential, HttpRequest, HttpResponse, Webhook
from beacon.providers.batching import Batch, BatchOptions, BatchProvider, all_alike
from beacon.providers.verifying import Identifier, check_age, check_hmac
from beacon.providers.wire import (
    basic_form_headers,
    decode,
    form_quote,
    meaning_of,
    refusal,
    safe_filename,
    seconds_left,
)
from beacon.receipt import Event, Receipt

_MAX_AGE_HOURS = 9  # Retries go on for eight, with the first signature.
_SHORTEST_WINDOW = 5 * 60
_LONGEST_WINDOW = 24 * 3600

# Mailgun fills in its own variables and has no escape for them, so the opening % is disguised.
_VARIABLE = re.compile(
    r"%(?=(?:recipient(?:[._][^%\n]*)?|(?:tag_|mailing_list_)?unsubscribe_\w+)%)", re.IGNORECASE
)
_PERCENT_IN_TEXT = "%\N{WORD JOINER}"
_PERCENT_IN_HTML = "&#37;"
# A batch can't disguise what spans its gaps, so an email with even the start of a variable goes alone.
_NAME = r"(?:recipient|(?:tag_|mailing_list_)?unsubscribe_)"
_OPENING = re.compile(rf"%{_NAME}", re.IGNORECASE)
_AFTER_A_TAG = re.compile(_NAME, re.IGNORECASE)
_BEFORE_A_TAG = re.compile(r"%(?:[rtmu]\w*)?\Z", re.IGNORECASE)

_TEXTS_OF_400 = {
    r"\bto'? parameter": (Verdict.REJECTED, "invalid recipient"),
    r"\bfrom'? parameter": (Verdict.ACCOUNT, "invalid sender"),
    r"not allowed to send|sandbox|free accounts|unverified|activate your": (
        Verdict.ACCOUNT,
        "the domain is not allowed to send",
    ),
}
_EVENTS = {
    "accepted": (Event.SENT, ""),
    "delivered": (Event.DELIVERED, ""),
    "rejected": (Event.FAILED, "mailgun: rejected"),
    "complained": (Event.COMPLAINED, "mailgun: marked as spam"),
    "unsubscribed": (Event.UNSUBSCRIBED, "mailgun: unsubscribed"),
}
_FAILURES = {
    "bounce": (Event.BOUNCED, "mailgun: bounced"),
    "suppress-bounce": (Event.BOUNCED, "mailgun: bounced before"),
    "suppress-complaint": (Event.COMPLAINED, "mailgun: marked as spam before"),
    "suppress-unsubscribe": (Event.UNSUBSCRIBED, "mailgun: unsubscribed before"),
    "old": (Event.FAILED, "mailgun: expired"),
    "espblock": (Event.FAILED, "mailgun: blocked"),
    "blacklisted": (Event.FAILED, "mailgun: blocked"),
}
_POLICY_CODE = re.compile(r"(?<![\d.])5\.7\.\d")


class MailgunOptions(BatchOptions):
    api_key: Credential
    domain: Annotated[str, Field(pattern=r"^[A-Za-z0-9][A-Za-z0-9.-]*$")]
    webhook_key: Credential | None = None


class _Answer(Struct, gc=False):
    id: Identifier = ""
    message: str = ""


class _Signature(Struct, rename="kebab"):
    timestamp: str | int
    token: Identifier
    signature: str
    parent_signature: str | None = None


class _Post(Struct, rename="kebab"):
    signature: _Signature
    event_data: Raw = Raw(b"null")


class _Headers(Struct, rename="kebab"):
    message_id: Identifier | None = None


class _Mail(Struct):
    headers: _Headers = field(default_factory=_Headers)


class _Variables(Struct):
    beacon_id: Identifier | None = None


class _ServersAnswer(Struct, rename="kebab"):
    enhanced_code: str | None = None
    message: str | None = None


class _Event(Struct, rename="kebab"):
    event: str
    severity: str | None = None
    reason: str | None = None
    recipient: str | None = None
    message: _Mail | None = None
    user_variables: _Variables | list[object] | None = None
    delivery_status: _ServersAnswer | None = None

    def meaning(self) -> tuple[Event, str] | None:
        if self.event != "failed":
            return _EVENTS.get(self.event)
        if self.severity != "permanent":
            return Event.SENT, ""
        answer = self.delivery_status or _ServersAnswer()
        if self.reason == "bounce" and _POLICY_CODE.search(f"{answer.enhanced_code} {answer.message}"):
            return Event.FAILED, "mailgun: refused by the recipient's policy"
        return _FAILURES.get(self.reason or "", (Event.FAILED, "mailgun: not delivered"))


_ANSWER = Decoder(_Answer)
_POST = Decoder(_Post)
_EVENT = Decoder(_Event)


class Mailgun(BatchProvider):
    name = "mailgun"
    channel = Channel.EMAIL
    options_type = MailgunOptions

    def __init__(self, options: MailgunOptions, webhook_url: str | None) -> None:
        super().__init__(options, webhook_url)
        self._url = f"{options.base_url or 'https://api.mailgun.net'}/v3/{options.domain}/messages"
        self._headers = basic_form_headers("api", options.api_key)
        self._sender_of = options.sender_of
        self._sender = formataddr((options.from_name, options.from_email))
        self._webhook_key = options.webhook_key

    def build(self, message: Message) -> HttpRequest:
        own = {
            "to": message.to,
            "subject": _VARIABLE.sub(_PERCENT_IN_TEXT, message.subject),
            "text": _VARIABLE.sub(_PERCENT_IN_TEXT, message.text),
            "html": _VARIABLE.sub(_PERCENT_IN_HTML, message.html),
            "v:beacon_id": message.id,
        } | {f"h:{name}": value for name, value in (message.headers or {}).items()}
        fields = self._with_shared(own, message)
        if message.attachments:
            return self._multipart(fields, message)
        body = "&".join(f"{form_quote(name)}={form_quote(value)}" for name, value in fields.items() if value)
        return HttpRequest(self._url, self._headers, body.encode())

    def must_share(self, message: Message) -> str:
        return _window(message.expires_at) if message.expires_at else ""

    def fitting(self, batch: Batch) -> list[bool]:
        bodies = batch.text.pieces, batch.html.pieces
        shared = [*self._with_shared({}, batch.messages[0]).values(), *bodies[0], *bodies[1]]
        if (
            any(map(_OPENING.search, shared))
            or any(_AFTER_A_TAG.match(piece) for pieces in bodies for piece in pieces[1:])
            or any(_BEFORE_A_TAG.search(piece) for pieces in bodies for piece in pieces[:-1])
        ):
            return [False] * len(batch.messages)
        return list(map(_fits, batch.messages, batch.values))

    def build_batch(self, batch: Batch) -> HttpRequest:
        messages = batch.messages
        columns = {f"v{gap}": column for gap, column in enumerate(zip(*batch.values, strict=True))}
        tags = [f"%recipient.{key}%" for key in columns]
        addresses = [message.to for message in messages]
        fields = {
            "to": ",".join(addresses),
            "text": batch.text.tagged(tags),
            "html": batch.html.tagged(tags),
        }
        own = {"v:beacon_id": [each.id for each in messages], "subject": [each.subject for each in messages]}
        for name in messages[0].headers or ():
            own[f"h:{name}"] = [(each.headers or {})[name] for each in messages]
        for name, column in own.items():
            if all_alike(column):
                fields[name] = column[0]
            else:
                key = f"v{len(columns)}"
                fields[name], columns[key] = f"%recipient.{key}%", tuple(column)
        # These are also what keeps each recipient from seeing the others in To.
        rows = [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]
        fields["recipient-variables"] = encode(dict(zip(addresses, rows, strict=True))).decode()
        return self._multipart(self._with_shared(fields, messages[0]), messages[0])

    def may_take_fewer(self, response: HttpResponse, outcome: Outcome) -> bool:
        # A new domain may not send large batches, and a sandbox domain sends only to a list of addresses.
        return response.status in (400, 403) or super().may_take_fewer(response, outcome)

    def _with_shared(self, own: dict[str, str], message: Message) -> dict[str, str]:
        """Adds what a batch's messages have in common."""
        fields = {"from": self._sender} | own
        if message.sender or message.sender_name:
            fields["from"] = formataddr(self._sender_of(message))
        if message.reply_to:
            fields["h:Reply-To"] = message.reply_to
        if message.expires_at:
            fields["o:deliver-within"] = _window(message.expires_at)
        if not message.track_clicks:
            fields["o:tracking-clicks"] = "no"
        return fields

    def _multipart(self, fields: dict[str, str], message: Message) -> HttpRequest:
        from urllib3 import encode_multipart_formdata

        files = [
            ("attachment", (safe_filename(each.filename), each.content, each.content_type))
            for each in message.attachments
        ]
        body, media_type = encode_multipart_formdata([*(pair for pair in fields.items() if pair[1]), *files])
        return HttpRequest(self._url, self._headers | {"Content-Type": media_type}, body)

    def classify(self, response: HttpResponse) -> Outcome:
        answer = decode(_ANSWER, response.body) or _Answer()
        if response.status == 200 and answer.id:
            return Outcome(Verdict.SENT, "", answer.id.strip("<>"))  # Receipts spell it without the brackets.
        meaning = meaning_of(answer.message, _TEXTS_OF_400) if response.status == 400 else None
        return refusal(self.name, response, meaning=meaning)

    @property
    def expects_receipts(self) -> bool:
        return bool(self.webhook_url and self._webhook_key)

    def read_receipts(self, webhook: Webhook) -> list[Receipt]:
        post = decode(_POST, webhook.body)
        if post is None:
            raise BadSignature("the signature is missing or unreadable")
        proof = post.signature
        check_age(str(proof.timestamp), hours=_MAX_AGE_HOURS)
        signed = f"{proof.timestamp}{proof.token}".encode()
        check_hmac(self._webhook_key, signed, "sha256", proof.signature, proof.parent_signature or "")
        return [_receipt(decode(_EVENT, post.event_data), proof.token)]


def _fits(message: Message, values: tuple[str, ...]) -> bool:
    if not message.to.isascii():  # its variables are found by the address, which Mailgun may respell
        return False
    own = "\n".join((message.to, message.subject, *values, *(message.headers or {}).values()))
    return "%" not in own or not any(map(_OPENING.search, (own, message.text, message.html)))


def _window(expires_at: float) -> str:
    """Such as 1h30m. Empty beyond a day, which Mailgun refuses, and by when it has stopped trying."""
    seconds = seconds_left(expires_at, _SHORTEST_WINDOW, _LONGEST_WINDOW + 1)
    if seconds > _LONGEST_WINDOW:
        return ""
    hours, minutes = divmod(round(seconds / 60), 60)
    return (f"{hours}h" if hours else "") + (f"{minutes}m" if minutes else "")


def _receipt(event: _Event | None, token: str) -> Receipt:
    if event is None or (meaning := event.meaning()) is None:
        # The signature doesn't cover the event, so even one that says nothing must use up its token.
        return Receipt(Event.SENT, token=token)
    return Receipt(
        meaning[0],
        id=event.user_variables.beacon_id if isinstance(event.user_variables, _Variables) else None,
        message_id=((event.message or _Mail()).headers.message_id or "").strip("<>") or None,
        address=event.recipient,
        reason=meaning[1],
        dropped=event.event == "failed" and meaning[0] in (Event.COMPLAINED, Event.UNSUBSCRIBED),
        token=token,
    )
