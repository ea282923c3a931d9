"""SMS through Termii's messaging API."""

import re
from typing import Annotated, Literal

from msgspec import Struct
from msgspec.json import Decoder, encode
from pydantic import Field

from beacon.enums import Channel
from beacon.message import Message, Outcome, Verdict
from beacon.providers.base import (
    Credential,
    HttpProvider,
    HttpRequest,
    HttpResponse,
    ProviderOptions,
    Webhook,
)
from beacon.providers.verifying import Identifier, check_hmac
from beacon.providers.wire import JSON, decode, meaning_of, refusal
from beacon.receipt import Event, Receipt

# Termii publishes no error codes, nor which status goes with which text.
_TEXTS = {
    r"insufficient (balance|fund)": (Verdict.ACCOUNT, "no credit"),
    r"country inactive": (Verdict.NO_ROUTE, "country not enabled"),
    r"inactive|not active|deactivated": (Verdict.ACCOUNT, "account or service not active"),
    r"sender ?id": (Verdict.ACCOUNT, "invalid sender"),
    r"\broute\b": (Verdict.ACCOUNT, "route not set up"),
    r"temporarily unavailable": (Verdict.TRANSIENT, "unavailable"),
}
# By how a status begins, as some go on: "DELIVERED | Message delivered to handset".
_STATUSES = {
    "message sent": (Event.SENT, ""),
    "delivered": (Event.DELIVERED, ""),
    "message failed": (Event.FAILED, "termii: not delivered"),
    "expired": (Event.FAILED, "termii: expired"),
    "rejected": (Event.FAILED, "termii: rejected"),
    "dnd active": (Event.FAILED, "termii: do-not-disturb is on for this route"),
}
_IS_PLAIN = re.compile(r"[\n\r -_a-~]*").fullmatch  # The part of ASCII that the GSM alphabet has.
_IS_SENDER_ID = re.compile(r"[^+]{3,11}").fullmatch


class TermiiOptions(ProviderOptions):
    api_key: Credential
    from_: Annotated[str, Field(min_length=3, max_length=11)]
    route: Literal["dnd", "generic"] = "dnd"
    webhook_key: Credential | None = None


class _Answer(Struct, gc=False):
    message_id: Identifier | int | None = None
    message_id_str: Identifier | None = None
    message: object = ""


class _Report(Struct, gc=False):
    message_id: Identifier | int
    status: str
    type: str = "outbound"


_ANSWER = Decoder(_Answer)
_REPORT = Decoder(_Report)


class Termii(HttpProvider):
    name = "termii"
    channel = Channel.SMS
    options_type = TermiiOptions
    echoes_id = False

    def __init__(self, options: TermiiOptions, webhook_url: str | None) -> None:
        super().__init__(options, webhook_url)
        self._url = f"{options.base_url or 'https://v3.api.termii.com'}/api/sms/send"
        self._account = {
            "api_key": options.api_key.get_secret_value(),
            "from": options.from_,
            "channel": options.route,
        }
        self._webhook_key = options.webhook_key

    def build(self, message: Message) -> HttpRequest:
        sms = {
            "to": message.to.removeprefix("+"),
            "sms": message.text,
            "type": "plain" if _IS_PLAIN(message.text) else "unicode",
        }
        # A type's sender may be a number meant for another provider, which Termii would refuse.
        if message.sender and _IS_SENDER_ID(message.sender):
            sms["from"] = message.sender
        return HttpRequest(self._url, JSON, encode(self._account | sms))

    def classify(self, response: HttpResponse) -> Outcome:
        answer = decode(_ANSWER, response.body) or _Answer()
        message_id = answer.message_id_str or answer.message_id
        if 200 <= response.status < 300 and message_id:
            return Outcome(Verdict.SENT, "", str(message_id))
        return refusal(self.name, response, meaning=meaning_of(str(answer.message), _TEXTS))

    def read_receipts(self, webhook: Webhook) -> list[Receipt]:
        check_hmac(self._webhook_key, webhook.body, "sha512", webhook.headers.get("X-Termii-Signature", ""))
        report = decode(_REPORT, webhook.body)
        if report is None or report.type != "outbound":
            return []
        return [
            Receipt(event, message_id=str(report.message_id), reason=reason)
            for beginning, (event, reason) in _STATUSES.items()
            if report.status.lower().startswith(beginning)
        ]
