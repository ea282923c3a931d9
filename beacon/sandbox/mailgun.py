"""Mailgun's messages endpoint, and its webhooks."""

import hmac
import math
import re
import secrets
import time
from base64 import b64encode
from email.header import decode_header, make_header
from email.utils import getaddresses, parseaddr
from pathlib import Path
from typing import Any

import msgspec
from aiohttp import web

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
    byte_size,
    is_header,
    json_response,
)

API_KEY = "sandbox-mailgun-key"
SIGNING_KEY = "sandbox-mailgun-signing-key"
AUTHORIZATION = "Basic " + b64encode(f"api:{API_KEY}".encode()).decode()
DOMAIN = "mg.example.com"
MAX_RECIPIENTS = 1000
MAX_OPTION_BYTES = 16 * 1024
VARIABLE = re.compile(r"%recipient\.([\w-]+)%")
WINDOW = re.compile(r"(?:([0-9]{1,4})h)?(?:([0-9]{1,4})m)?")
SWITCH = {"yes": True, "true": True, "htmlonly": True, "no": False, "false": False}

_DELIVERED = {"event": "delivered", "log-level": "info", "delivery-status": {"code": 250, "message": "OK"}}
_FAILED = {"event": "failed", "log-level": "error", "severity": "permanent"}
EVENTS: dict[str, list[dict[str, Any]]] = {
    "delivered": [_DELIVERED],
    "complained": [_DELIVERED, {"event": "complained", "log-level": "warn"}],
    "bounced": [
        _FAILED
        | {
            "reason": "bounce",
            "delivery-status": {"code": 550, "enhanced-code": "5.1.1", "message": "5.1.1 No such user"},
        }
    ],
    "failed": [_FAILED | {"reason": "old", "delivery-status": {"code": 602, "message": "Too old"}}],
}


class Mailgun(Provider):
    name = "mailgun"
    channel = "email"
    path = "/v3/{domain}/messages"

    def settings(self, url: str, folder: Path) -> dict[str, str]:
        return {
            "api-key": API_KEY,
            "domain": DOMAIN,
            "from-email": "noreply@example.com",
            "webhook-key": SIGNING_KEY,
        }

    async def parse(self, request: web.Request) -> dict[str, Any] | None:
        """A repeated field's values are joined with commas. Files are listed under `attachment`."""
        try:
            form = await request.post()
        except (ValueError, LookupError):
            return None
        values: dict[str, list[str]] = {}
        files = []
        for name, value in form.items():
            if isinstance(value, str):
                values.setdefault(name, []).append(value)
            elif name == "attachment" and isinstance(value, web.FileField):
                files.append(Attachment(value.filename, value.file.read(), value.content_type))
        return {name: ", ".join(each) for name, each in values.items()} | {"attachment": tuple(files)}

    def addresses(self, fields: dict[str, Any]) -> list[str]:
        lists = [fields[kind] for kind in ("to", "cc", "bcc") if fields.get(kind)]
        return [address for _, address in getaddresses(lists)]

    def accept(self, request: web.Request, fields: dict[str, Any] | None) -> Accepted:
        if request.headers.get("Authorization") != AUTHORIZATION:
            raise Refusal(401, "Forbidden")
        if request.match_info["domain"] != DOMAIN:
            raise Refusal(404, "Domain not found")
        form = dict(fields or {})
        files = form.pop("attachment", ())
        addresses = self.addresses(form)
        _check_parties(form, addresses)
        _check_content(form)
        variables = _recipient_variables(form)
        message_id = f"{time.strftime('%Y%m%d%H%M%S', time.gmtime())}.{secrets.token_hex(8)}@{DOMAIN}"
        messages = [self._message(form, to, variables.get(to, {}), files, message_id) for to in addresses]
        response = json_response({"id": f"<{message_id}>", "message": "Queued. Thank you."})
        return Accepted([] if form.get("o:testmode") in ("yes", "true") else messages, response)

    def error_body(self, refusal: Refusal) -> object:
        # Mailgun has no error codes, so a fault's code serves as the text.
        return {"message": str(refusal.code or refusal.reason)}

    def error_response(self, refusal: Refusal) -> web.Response:
        if refusal.status == 401:
            return web.Response(status=401, text="Forbidden")
        return super().error_response(refusal)

    def retry_headers(self, seconds: float) -> dict[str, str]:
        reset = math.ceil((time.time() + seconds) * 1000)
        return {"X-RateLimit-Remaining": "0", "X-RateLimit-Reset": str(reset)}

    def receipts(self, fates: list[Fate], webhook: str) -> list[Post]:
        return [_event(fate.message, fields, webhook) for fate in fates for fields in EVENTS[fate.event]]

    def _message(
        self,
        form: dict[str, str],
        to: str,
        variables: dict[str, Any],
        files: tuple[Attachment, ...],
        message_id: str,
    ) -> Received:
        if variables:
            form = {
                name: VARIABLE.sub(lambda tag: str(variables.get(tag[1], tag[0])), value)
                for name, value in form.items()
                if name not in ("to", "recipient-variables")
            }
        name, sender = parseaddr(form["from"])
        return Received(
            provider=self.name,
            channel=self.channel,
            to=to,
            subject=form.get("subject"),
            text=form.get("text"),
            html=form.get("html"),
            headers=_prefixed(form, "h:"),
            data=_prefixed(form, "v:"),
            sender=sender,
            sender_name=str(make_header(decode_header(name))) or None,
            reply_to=form.get("h:Reply-To"),
            attachments=files,
            expires_at=_expiry(form),
            track_clicks=_tracks_clicks(form),
            id=form.get("v:beacon_id"),
            message_id=message_id,
        )


def _prefixed(form: dict[str, str], prefix: str) -> dict[str, str]:
    return {name.removeprefix(prefix): value for name, value in form.items() if name.startswith(prefix)}


def _check_parties(form: dict[str, str], addresses: list[str]) -> None:
    for name in ("from", "to"):
        if not form.get(name):
            raise Refusal(400, f"{name} parameter is missing")
    if not EMAIL.fullmatch(parseaddr(form["from"])[1]):
        raise Refusal(400, "from parameter is not a valid address. please check documentation")
    if len(addresses) > MAX_RECIPIENTS:
        raise Refusal(400, f"Too many recipients: the limit is {MAX_RECIPIENTS}")
    if not all(map(EMAIL.fullmatch, addresses)):
        raise Refusal(400, "to parameter is not a valid address. please check documentation")


def _check_content(form: dict[str, str]) -> None:
    if not form.get("text") and not form.get("html"):
        raise Refusal(400, "Need at least one of 'text' or 'html' parameters specified")
    if not all(is_header(name, value) for name, value in _prefixed(form, "h:").items()):
        raise Refusal(400, "A header is malformed")
    options = {name: value for name, value in form.items() if name.startswith(("o:", "h:", "v:", "t:"))}
    if byte_size(options) > MAX_OPTION_BYTES:
        raise Refusal(400, f"Send options may not exceed {MAX_OPTION_BYTES} bytes")


def _expiry(form: dict[str, str]) -> float | None:
    if "o:deliver-within" not in form:
        return None
    window = WINDOW.fullmatch(form["o:deliver-within"])
    minutes = 60 * int(window[1] or 0) + int(window[2] or 0) if window else 0
    if not 5 <= minutes <= 24 * 60:
        raise Refusal(400, "o:deliver-within must be like 1h30m, from 5m to 24h")
    return time.time() + 60 * minutes


def _tracks_clicks(form: dict[str, str]) -> bool:
    choice = SWITCH.get(form.get("o:tracking-clicks", "yes").lower())
    if choice is None:
        raise Refusal(400, "o:tracking-clicks must be yes, no or htmlonly")
    return choice


def _recipient_variables(form: dict[str, str]) -> dict[str, dict[str, Any]]:
    try:
        return msgspec.json.decode(form.get("recipient-variables", "{}"), type=dict[str, dict[str, Any]])
    except (msgspec.DecodeError, RecursionError):
        raise Refusal(400, "'recipient-variables' parameter is not a valid JSON") from None


def _event(message: Received, fields: dict[str, Any], webhook: str) -> Post:
    now, token = time.time(), secrets.token_hex(25)
    timestamp = str(int(now))
    signature = hmac.new(SIGNING_KEY.encode(), (timestamp + token).encode(), "sha256").hexdigest()
    headers = {"message-id": message.message_id, "to": message.to, "subject": message.subject}
    body = {
        "signature": {"timestamp": timestamp, "token": token, "signature": signature},
        "event-data": {
            "id": secrets.token_urlsafe(16),
            "timestamp": now,
            "recipient": message.to,
            "recipient-domain": message.to.rpartition("@")[2],
            "message": {"headers": headers},
            "user-variables": message.data,
            **fields,
        },
    }
    return Post(webhook, msgspec.json.encode(body), JSON)
