"""Push through Firebase Cloud Messaging, HTTP v1."""

import time
from typing import Annotated, Any, Literal

from msgspec import DecodeError, Meta, Struct, field
from msgspec.json import Decoder, encode
from pydantic import SecretStr

from beacon.enums import Channel, Priority
from beacon.errors import ConfigError
from beacon.message import Message, Outcome, Verdict
from beacon.options import ConfigPath
from beacon.providers.base import AccessToken, HttpProvider, HttpRequest, HttpResponse, ProviderOptions
from beacon.providers.wire import FORM, JSON, decode, form_quote, refusal, seconds_left

_SCOPE = "https://www.googleapis.com/auth/cloud-platform"
_GRANT = "urn:ietf:params:oauth:grant-type:jwt-bearer"
_URGENT = {"android": {"priority": "high"}, "apns": {"headers": {"apns-priority": "10"}}}
_QUOTA_WINDOW = 60.0
_MAX_TTL = 28 * 24 * 3600

CODES = {
    "UNREGISTERED": (Verdict.BAD_ADDRESS, "the device is no longer registered"),
    "INVALID_ARGUMENT": (Verdict.REJECTED, "invalid message"),
    "SENDER_ID_MISMATCH": (Verdict.NO_ROUTE, "the device belongs to another project"),
    "THIRD_PARTY_AUTH_ERROR": (Verdict.NO_ROUTE, "wrong Apple or web push credentials"),
    "APNS_AUTH_ERROR": (Verdict.NO_ROUTE, "wrong Apple credentials"),
    "QUOTA_EXCEEDED": (Verdict.THROTTLED, "quota exceeded"),
    "UNAVAILABLE": (Verdict.TRANSIENT, "unavailable"),
    "INTERNAL": (Verdict.UNKNOWN, "server error"),
}


class FirebaseOptions(ProviderOptions):
    service_account_json: ConfigPath
    target: Literal["token", "fid"] = "token"
    """What users' push addresses are: registration tokens, or Firebase installation ids."""


class _KeyFile(Struct):
    project_id: Annotated[str, Meta(pattern=r"\A[A-Za-z0-9.:_-]+\Z")]
    client_email: str
    private_key: str
    private_key_id: str | None = None
    token_uri: Annotated[str, Meta(pattern=r"\Ahttps?://\S+\Z")] = "https://oauth2.googleapis.com/token"


class _Grant(Struct):
    access_token: Annotated[str, Meta(pattern=r"\A[!-~]+\Z")]
    expires_in: float = 3600


class _Sent(Struct, gc=False):
    name: str


class _Violation(Struct):
    field: str = ""


class _Detail(Struct, rename="camel"):
    type: str = field(name="@type", default="")
    error_code: str = ""
    field_violations: tuple[_Violation, ...] = ()


class _Error(Struct):
    message: str = ""
    details: tuple[_Detail, ...] = ()

    @property
    def code(self) -> str:
        return next((detail.error_code for detail in self.details if detail.type.endswith("FcmError")), "")

    @property
    def blames_the_address(self) -> bool:
        fields = {violation.field for detail in self.details for violation in detail.field_violations}
        return bool(fields & {"message.token", "message.fid"}) or self.message.startswith(
            "The registration token is not a valid"
        )


class _Failure(Struct):
    error: _Error


_GRANTED = Decoder(_Grant)
_SENT = Decoder(_Sent)
_FAILURE = Decoder(_Failure)


class ServiceAccount:
    """Trades a JWT, signed with the account's key, for an access token."""

    def __init__(self, key_file: bytes) -> None:
        from google.auth.crypt import RSASigner

        try:
            key = Decoder(_KeyFile).decode(key_file)
        except (DecodeError, UnicodeDecodeError) as error:
            raise ConfigError(f"service-account-json: not a service account's key file ({error})") from None
        try:
            self._signer = RSASigner.from_string(key.private_key, key.private_key_id)  # type: ignore[no-untyped-call]
        except (ValueError, TypeError):
            raise ConfigError("service-account-json: private_key is not an RSA key in PEM form") from None
        self.project_id = key.project_id
        self._email = key.client_email
        self._url = key.token_uri

    def build(self) -> HttpRequest:
        from google.auth import jwt

        now = int(time.time())
        claims = {"iss": self._email, "scope": _SCOPE, "aud": self._url, "iat": now, "exp": now + 3600}
        assertion: bytes = jwt.encode(self._signer, claims)  # type: ignore[no-untyped-call]
        body = f"grant_type={form_quote(_GRANT)}&assertion={form_quote(assertion.decode())}"
        return HttpRequest(self._url, {"Content-Type": FORM}, body.encode())

    def read(self, response: HttpResponse) -> AccessToken | Outcome:
        if response.status == 200 and (grant := decode(_GRANTED, response.body)):
            return AccessToken(SecretStr(grant.access_token), grant.expires_in)
        # No message has gone out, so none is at fault and none is in doubt.
        outcome = refusal("firebase token exchange", response)
        instead = {Verdict.REJECTED: Verdict.ACCOUNT, Verdict.UNKNOWN: Verdict.TRANSIENT}
        outcome.verdict = instead.get(outcome.verdict, outcome.verdict)
        return outcome


def _with_expiry(platforms: dict[str, Any], expires_at: float) -> dict[str, Any]:
    ttl = seconds_left(expires_at, 0, _MAX_TTL)
    expiration = {"apns-expiration": str(int(min(expires_at, time.time() + _MAX_TTL)))}
    return {
        "android": platforms.get("android", {}) | {"ttl": f"{ttl}s"},
        "apns": {"headers": platforms.get("apns", {}).get("headers", {}) | expiration},
        "webpush": {"headers": {"TTL": str(ttl)}},
    }


class Firebase(HttpProvider):
    name = "firebase"
    channel = Channel.PUSH
    options_type = FirebaseOptions
    throttles_by_address = True

    def __init__(self, options: FirebaseOptions, webhook_url: str | None) -> None:
        super().__init__(options, webhook_url)
        try:
            key_file = options.service_account_json.read_bytes()
        except OSError as error:
            # The path is left out: it may be the key itself, pasted in the wrong place.
            raise ConfigError(f"service-account-json: can't read the file ({error.strerror})") from None
        self.token_exchange = account = ServiceAccount(key_file)
        base_url = options.base_url or "https://fcm.googleapis.com"
        self._url = f"{base_url}/v1/projects/{account.project_id}/messages:send"
        self._target = options.target

    def build(self, message: Message) -> HttpRequest:
        notification = {"body": message.text}
        if message.subject:
            notification["title"] = message.subject
        data = {**(message.data or {}), "beacon_id": message.id}
        push = {self._target: message.to, "notification": notification, "data": data}
        platforms = _URGENT if message.priority is Priority.HIGH else {}
        if message.expires_at:
            platforms = _with_expiry(platforms, message.expires_at)
        return HttpRequest(self._url, JSON, encode({"message": push | platforms}))

    def classify(self, response: HttpResponse) -> Outcome:
        if 200 <= response.status < 300:
            sent = decode(_SENT, response.body)
            return Outcome(Verdict.SENT, "", sent.name) if sent else refusal(self.name, response)
        failure = decode(_FAILURE, response.body)
        error = failure.error if failure else _Error()
        if response.status == 400 and error.blames_the_address:
            return refusal(self.name, response, "INVALID_ARGUMENT", (Verdict.BAD_ADDRESS, "invalid token"))
        meaning = CODES.get(error.code)
        outcome = refusal(self.name, response, error.code if meaning else None, meaning)
        if outcome.verdict is Verdict.THROTTLED and outcome.retry_after is None:
            outcome.retry_after = _QUOTA_WINDOW
        return outcome

    @property
    def expects_receipts(self) -> bool:
        """Firebase sends none, but the app may acknowledge a push."""
        return self.webhook_url is not None
