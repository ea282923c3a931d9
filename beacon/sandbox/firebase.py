"""Firebase Cloud Messaging, HTTP v1."""

import re
import secrets
import time
from pathlib import Path
from typing import Any, ClassVar, Literal

import msgspec
from aiohttp import web

from beacon.sandbox.google_oauth import PROJECT, TOKEN_PATH, Tokens, write_service_account
from beacon.sandbox.inbox import Received
from beacon.sandbox.provider import (
    Accepted,
    Fate,
    Post,
    Provider,
    Refusal,
    bearer_token,
    byte_size,
    json_response,
)

MAX_DEVICE_BYTES = 4096
MAX_TOPIC_BYTES = 2048
MAX_TTL_SECONDS = 28 * 24 * 3600
TARGETS = ("token", "fid", "topic", "condition")

DEVICE = re.compile(r"[\w:.-]+", re.ASCII)
DURATION = re.compile(r"[0-9]+(\.[0-9]{1,9})?s")
RESERVED_KEY = re.compile(r"from|message_type|gcm(\..*)?|google.*", re.DOTALL)

STATUS_NAMES = {
    400: "INVALID_ARGUMENT",
    401: "UNAUTHENTICATED",
    403: "PERMISSION_DENIED",
    404: "NOT_FOUND",
    429: "RESOURCE_EXHAUSTED",
    500: "INTERNAL",
    503: "UNAVAILABLE",
    504: "DEADLINE_EXCEEDED",
}
# A 401, 403 or 404 with no code stays bare: it is about the account, not the device.
USUAL_CODES = {429: "QUOTA_EXCEEDED", 500: "INTERNAL", 503: "UNAVAILABLE"}


class _Strict(msgspec.Struct, forbid_unknown_fields=True):
    """Google refuses a field that it doesn't know."""


class Notification(_Strict):
    title: str | None = None
    body: str | None = None
    image: str | None = None


class Android(msgspec.Struct):
    ttl: str | None = None
    priority: Literal["normal", "high", "NORMAL", "HIGH"] = "normal"
    data: dict[str, str] = {}


class Platform(msgspec.Struct):
    headers: dict[str, str] = {}


class Message(_Strict):
    name: str | None = None
    token: str | None = None
    fid: str | None = None
    topic: str | None = None
    condition: str | None = None
    notification: Notification = msgspec.field(default_factory=Notification)
    data: dict[str, str] = {}
    android: Android = msgspec.field(default_factory=Android)
    apns: Platform = msgspec.field(default_factory=Platform)
    webpush: Platform = msgspec.field(default_factory=Platform)
    # Google's JSON takes each name in both spellings.
    fcm_options: dict[str, str] = {}
    fcmOptions: dict[str, str] = {}


class Send(_Strict):
    message: Message
    validate_only: bool = False
    validateOnly: bool = False


class Firebase(Provider):
    name = "firebase"
    channel = "push"
    path = "/v1/projects/{project}/messages:send"
    statuses: ClassVar[dict[int | str, int]] = {
        "THIRD_PARTY_AUTH_ERROR": 401,
        "APNS_AUTH_ERROR": 401,
        "SENDER_ID_MISMATCH": 403,
        "UNREGISTERED": 404,
        **{code: status for status, code in USUAL_CODES.items()},
    }

    def __init__(self) -> None:
        self._tokens = Tokens()

    def settings(self, url: str, folder: Path) -> dict[str, str]:
        return {"service-account-json": str(write_service_account(url, folder))}

    def other_routes(self) -> list[web.RouteDef]:
        return [web.post(TOKEN_PATH, self._tokens.exchange)]

    def addresses(self, fields: dict[str, Any]) -> list[str]:
        message = fields.get("message")
        return [str(message[key]) for key in TARGETS if message.get(key)] if isinstance(message, dict) else []

    def accept(self, request: web.Request, fields: dict[str, Any] | None) -> Accepted:
        if not self._tokens.is_valid(bearer_token(request)):
            raise Refusal(401, "Request had invalid authentication credentials.")
        if request.match_info["project"] != PROJECT:
            raise Refusal(403, "Permission 'cloudmessaging.messages.create' denied on this project.")
        if fields is None or request.content_type != "application/json":
            raise Refusal(400, "Invalid JSON payload received.")
        send = _read(fields)
        message = send.message
        targets = self.addresses(fields)
        _check_target(message, targets)
        _check_payload(message)
        _check_expiry(message)
        received = Received(
            provider=self.name,
            channel=self.channel,
            to=targets[0],
            subject=message.notification.title,
            text=message.notification.body,
            headers=message.apns.headers | message.webpush.headers,
            data=message.data,
            expires_at=time.time() + float(message.android.ttl[:-1]) if message.android.ttl else None,
            id=message.data.get("beacon_id"),
            message_id=f"projects/{PROJECT}/messages/{secrets.token_hex(16)}",
        )
        messages = [] if send.validate_only or send.validateOnly else [received]
        return Accepted(messages, json_response({"name": received.message_id}))

    def error_body(self, refusal: Refusal) -> object:
        details: list[object] = []
        if code := refusal.code or USUAL_CODES.get(refusal.status):
            details.append(
                {"@type": "type.googleapis.com/google.firebase.fcm.v1.FcmError", "errorCode": code}
            )
        if refusal.field:
            violations = [{"field": refusal.field, "description": refusal.reason}]
            details.append(
                {"@type": "type.googleapis.com/google.rpc.BadRequest", "fieldViolations": violations}
            )
        error = {
            "code": refusal.status,
            "message": refusal.reason,
            "status": STATUS_NAMES.get(refusal.status, "UNKNOWN"),
        }
        return {"error": {**error, "details": details} if details else error}

    def receipts(self, fates: list[Fate], webhook: str) -> list[Post]:
        """Firebase sends none. These are the acknowledgements that an app would post."""
        urls = (fate.message.data.get("beacon_ack") for fate in fates if fate.arrives)
        return [Post(url, b"", {}) for url in urls if url]


def _read(fields: dict[str, Any]) -> Send:
    try:
        return msgspec.convert(fields, Send)
    except msgspec.ValidationError as error:
        problem, _, where = str(error).partition(" - at ")
        field = where.strip("`$.").removesuffix("[...]") or "message"
        raise Refusal(400, f"Invalid value at '{field}': {problem}", field=field) from None


def _invalid(reason: str, field: str | None = None) -> Refusal:
    return Refusal(400, reason, code="INVALID_ARGUMENT", field=field)


def _check_target(message: Message, targets: list[str]) -> None:
    if len(targets) != 1:
        raise _invalid(f"The message needs exactly one of {', '.join(TARGETS)}.", "message")
    if (device := message.token or message.fid) and not DEVICE.fullmatch(device):
        raise _invalid("The registration token is not a valid FCM registration token")


def _check_payload(message: Message) -> None:
    for key in message.data | message.android.data:
        if RESERVED_KEY.fullmatch(key):
            raise _invalid(f"Invalid data payload key: {key[:80]}", "message.data")
    shown = {key: value for key, value in msgspec.structs.asdict(message.notification).items() if value}
    limit = MAX_DEVICE_BYTES if message.token or message.fid else MAX_TOPIC_BYTES
    if byte_size(shown) + byte_size(message.android.data or message.data) > limit:
        raise _invalid(f"Message is too big: the limit is {limit} bytes.")


def _check_expiry(message: Message) -> None:
    ttl = message.android.ttl
    if ttl is not None and (not DURATION.fullmatch(ttl) or float(ttl[:-1]) > MAX_TTL_SECONDS):
        raise _invalid('The ttl must be like "300s", and at most four weeks.', "message.android.ttl")
    for name, platform, header in (
        ("apns", message.apns, "apns-expiration"),
        ("webpush", message.webpush, "TTL"),
    ):
        if not platform.headers.get(header, "0").isdecimal():
            raise _invalid(f"{header} must be a whole number of seconds.", f"message.{name}.headers")
