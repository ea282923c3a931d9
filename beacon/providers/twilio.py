"""SMS through Twilio's Messages API."""

from collections.abc import Mapping
from typing import Annotated, Self
from urllib.parse import parse_qsl, urlsplit

from msgspec import Struct
from msgspec.json import Decoder
from pydantic import BeforeValidator, Field, model_validator

from beacon.enums import Channel
from beacon.errors import BadSignature
from beacon.message import Message, Outcome, Verdict
from beacon.providers.base import (
    Credential,
    HttpProvider,
    HttpRequest,
    HttpResponse,
    ProviderOptions,
    Webhook,
)
from beacon.providers.verifying import CHANGES_SUPPRESSIONS, MISMATCH, required
from beacon.providers.wire import basic_form_headers, decode, form_quote, refusal, seconds_left
from beacon.receipt import Event, Receipt

# Twilio retries a callback that we answer with a 5xx only when the URL's fragment asks it to.
_CALLBACK_RETRIES = "#rc=5&rp=ct,rt,5xx"
_LONGEST_SHORT_CODE = 6
_MAX_FIELDS = 1000
_MAX_VALIDITY = 36_000

CODES = {
    10001: (Verdict.ACCOUNT, "account not active"),
    14107: (Verdict.THROTTLED, "send rate exceeded"),
    20003: (Verdict.ACCOUNT, "wrong credentials"),
    20005: (Verdict.ACCOUNT, "account not active"),
    20404: (Verdict.ACCOUNT, "not found"),
    20429: (Verdict.THROTTLED, "too many requests"),
    20500: (Verdict.UNKNOWN, "server error"),
    20503: (Verdict.TRANSIENT, "unavailable"),
    21211: (Verdict.BAD_ADDRESS, "invalid number"),
    21212: (Verdict.ACCOUNT, "invalid sender"),
    21408: (Verdict.NO_ROUTE, "country not enabled"),
    21602: (Verdict.REJECTED, "no text"),
    21603: (Verdict.ACCOUNT, "no sender"),
    21604: (Verdict.REJECTED, "no recipient"),
    21606: (Verdict.ACCOUNT, "sender can't send SMS"),
    21608: (Verdict.ACCOUNT, "trial account"),
    21609: (Verdict.ACCOUNT, "invalid callback URL"),
    21610: (Verdict.OPTED_OUT, "opted out"),
    21611: (Verdict.THROTTLED, "queue full"),
    21612: (Verdict.NO_ROUTE, "no route"),
    21614: (Verdict.BAD_ADDRESS, "not a mobile number"),
    21617: (Verdict.REJECTED, "too long"),
    21659: (Verdict.ACCOUNT, "wrong sender"),
    21660: (Verdict.ACCOUNT, "wrong sender"),
    21703: (Verdict.ACCOUNT, "no sender available"),
    21704: (Verdict.ACCOUNT, "the messaging service has no sender"),
    30001: (Verdict.THROTTLED, "queue full"),
    30002: (Verdict.ACCOUNT, "account suspended"),
    30003: (Verdict.TRANSIENT, "handset unreachable"),
    # Poor signal and carriers' faults also cause the next three, so one is no proof of a dead number.
    30004: (Verdict.REJECTED, "blocked"),
    30005: (Verdict.REJECTED, "unknown handset"),
    30006: (Verdict.REJECTED, "landline or unreachable carrier"),
    30007: (Verdict.NO_ROUTE, "filtered"),
    30008: (Verdict.TRANSIENT, "not delivered"),
    30017: (Verdict.TRANSIENT, "carrier congested"),
    30019: (Verdict.REJECTED, "too long"),
    30022: (Verdict.THROTTLED, "send rate exceeded"),
    30032: (Verdict.ACCOUNT, "sender not registered"),
    30034: (Verdict.ACCOUNT, "sender not registered"),
    30036: (Verdict.REJECTED, "expired"),
    63038: (Verdict.ACCOUNT, "daily limit reached"),
}
_STATUSES = {
    **dict.fromkeys(["accepted", "scheduled", "queued", "sending", "sent"], Event.SENT),
    **dict.fromkeys(["delivered", "read"], Event.DELIVERED),
    **dict.fromkeys(["undelivered", "failed", "canceled"], Event.FAILED),
}
_SUPPRESSING = {Verdict.BAD_ADDRESS: Event.BOUNCED, Verdict.OPTED_OUT: Event.OPTED_OUT}
_KEYWORDS = {
    **dict.fromkeys(["STOP", "STOPALL", "UNSUBSCRIBE", "CANCEL", "END", "QUIT"], Event.OPTED_OUT),
    **dict.fromkeys(["REVOKE", "OPTOUT"], Event.OPTED_OUT),
    **dict.fromkeys(["START", "UNSTOP", "YES"], Event.OPTED_IN),
}


def _restore_plus(value: object) -> object:
    """YAML reads an unquoted +14155550100 as a number."""
    if type(value) is not int:
        return value
    return f"+{value}" if len(str(value)) > _LONGEST_SHORT_CODE else str(value)


_Sid = Annotated[str, Field(pattern=r"^[A-Za-z0-9_-]+$")]


class TwilioOptions(ProviderOptions):
    account_sid: _Sid
    auth_token: Credential | None = None
    api_key: _Sid | None = None
    api_secret: Credential | None = None
    from_number: Annotated[str, Field(min_length=1), BeforeValidator(_restore_plus)] | None = None
    messaging_service_sid: _Sid | None = None

    @model_validator(mode="after")
    def _is_complete(self) -> Self:
        if (self.api_key is None) != (self.api_secret is None):
            raise ValueError("api-key and api-secret go together")
        if not (self.auth_token or self.api_key):
            raise ValueError("set auth-token, or api-key and api-secret")
        if not (self.from_number or self.messaging_service_sid):
            raise ValueError("set from-number or messaging-service-sid")
        return self


class _Created(Struct, gc=False):
    sid: str


class _Error(Struct, gc=False):
    code: int


_CREATED = Decoder(_Created)
_ERROR = Decoder(_Error)


class Twilio(HttpProvider):
    name = "twilio"
    channel = Channel.SMS
    options_type = TwilioOptions
    webhook_reply = ("text/xml", "<Response/>")  # Empty TwiML: send no text in reply.

    def __init__(self, options: TwilioOptions, webhook_url: str | None) -> None:
        super().__init__(options, webhook_url)
        base_url = options.base_url or "https://api.twilio.com"
        self._url = f"{base_url}/2010-04-01/Accounts/{options.account_sid}/Messages.json"
        password = options.api_secret or options.auth_token
        assert password
        self._headers = basic_form_headers(options.api_key or options.account_sid, password)
        self._auth_token = options.auth_token
        self._service = options.messaging_service_sid
        self._sender = self._sender_fields(options.from_number)
        # A message has no field for our id, but the callback's query comes back, and is signed.
        self._before_id = (
            "&StatusCallback=" + form_quote(f"{webhook_url}?id=") if self.expects_receipts else ""
        )
        self._after_id = form_quote(_CALLBACK_RETRIES)

    def build(self, message: Message) -> HttpRequest:
        callback = f"{self._before_id}{message.id}{self._after_id}" if self._before_id else ""
        sender = self._sender_fields(message.sender) if message.sender else self._sender
        body = f"To={form_quote(message.to)}&{sender}&Body={form_quote(message.text)}{callback}"
        if message.expires_at:
            body += f"&ValidityPeriod={seconds_left(message.expires_at, 1, _MAX_VALIDITY)}"
        return HttpRequest(self._url, self._headers, body.encode())

    def _sender_fields(self, sender: str | None) -> str:
        fields = {"From": sender, "MessagingServiceSid": self._service}
        return "&".join(f"{key}={form_quote(value)}" for key, value in fields.items() if value)

    def classify(self, response: HttpResponse) -> Outcome:
        if 200 <= response.status < 300:
            if created := decode(_CREATED, response.body):
                return Outcome(Verdict.SENT, "", created.sid)
        elif error := decode(_ERROR, response.body):
            return refusal(self.name, response, error.code, CODES.get(error.code))
        return refusal(self.name, response)

    @property
    def expects_receipts(self) -> bool:
        """Callbacks are signed with the auth token, never with an API key."""
        return bool(self.webhook_url and self._auth_token)

    def read_receipts(self, webhook: Webhook) -> list[Receipt]:
        query = dict(parse_qsl(urlsplit(webhook.url).query))
        form = self._verified_form(webhook, is_json="bodySHA256" in query)
        status = form.get("MessageStatus") or form.get("SmsStatus", "")
        receipt = _status_receipt(form, status, query.get("id")) if status in _STATUSES else _reply(form)
        sid = form.get("MessageSid", "")
        if receipt is None or not (sid.isascii() and sid.isalnum()):
            return []
        if status in _STATUSES:
            receipt.message_id = sid
        if receipt.event in CHANGES_SUPPRESSIONS:
            receipt.token = f"{sid} {status if status in _STATUSES else 'received'}"
        return [receipt]

    def _verified_form(self, webhook: Webhook, *, is_json: bool) -> Mapping[str, str]:
        from twilio.request_validator import RequestValidator
        from werkzeug.datastructures import MultiDict

        validator = RequestValidator(required(self._auth_token, "auth-token"))
        try:
            text = webhook.body.decode()
            fields = [] if is_json else parse_qsl(text, keep_blank_values=True, max_num_fields=_MAX_FIELDS)
        except ValueError:
            raise BadSignature("the body is not a form") from None
        # The validator checks the hash of a JSON body only when it is given that body as text.
        signed = text if is_json else MultiDict(fields)
        if not validator.validate(webhook.url, signed, webhook.headers.get("X-Twilio-Signature", "")):
            raise BadSignature(f"{MISMATCH}; check auth-token and public-url")
        return dict(fields)


def _status_receipt(form: Mapping[str, str], status: str, id: str | None) -> Receipt:
    receipt = Receipt(_STATUSES[status], id, address=form.get("To"))
    if receipt.event is Event.FAILED:
        code = form.get("ErrorCode", "")
        if code.isdecimal() and len(code) < 10:
            verdict, phrase = CODES.get(int(code), (Verdict.REJECTED, status))
            receipt.event = _SUPPRESSING.get(verdict, Event.FAILED)
            receipt.reason = f"twilio {code}: {phrase}"
            receipt.dropped = verdict is Verdict.OPTED_OUT
        else:
            receipt.reason = f"twilio: {status}"
    return receipt


def _reply(form: Mapping[str, str]) -> Receipt | None:
    """A text to our number. With Advanced Opt-Out, Twilio says what its word means, in any language."""
    event = _KEYWORDS.get((form.get("OptOutType") or form.get("Body", "")).strip().upper())
    return Receipt(event, address=form.get("From"), reason=f"twilio: {event}") if event else None
