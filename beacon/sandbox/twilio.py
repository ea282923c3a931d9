"""Twilio's Messages resource, its status callbacks and its inbound texts."""

import hmac
import re
import secrets
import time
from base64 import b64encode
from email.utils import formatdate
from pathlib import Path
from typing import Any, ClassVar
from urllib.parse import parse_qsl, urlencode

from aiohttp import web
from yarl import URL

from beacon.sandbox.inbox import Received
from beacon.sandbox.provider import Accepted, Fate, Post, Provider, Refusal, json_response

ACCOUNT_SID = "AC" + "0" * 32
AUTH_TOKEN = "sandbox-twilio-token"
AUTHORIZATION = "Basic " + b64encode(f"{ACCOUNT_SID}:{AUTH_TOKEN}".encode()).decode()
FROM_NUMBER = "+15005550006"
FORM = "application/x-www-form-urlencoded"
USUAL_CODES = {"bounced": 21614, "failed": 30008}
MAX_CHARACTERS = 1600
MAX_VALIDITY_SECONDS = 36_000

E164 = re.compile(r"\+[1-9][0-9]{6,14}")
SENDER = re.compile(rf"{E164.pattern}|[0-9]{{5,6}}|(?=.*[A-Za-z])[A-Za-z0-9 +_&-]{{1,11}}")
SERVICE_SID = re.compile(r"MG[0-9a-fA-F]{32}")


class Twilio(Provider):
    name = "twilio"
    channel = "sms"
    path = "/2010-04-01/Accounts/{account}/Messages.json"
    statuses: ClassVar[dict[int | str, int]] = {
        20003: 401,
        20005: 401,
        20403: 403,
        20404: 404,
        20429: 429,
        20500: 500,
        20503: 503,
    }

    def settings(self, url: str, folder: Path) -> dict[str, str]:
        return {"account-sid": ACCOUNT_SID, "auth-token": AUTH_TOKEN, "from-number": FROM_NUMBER}

    async def parse(self, request: web.Request) -> dict[str, Any]:
        return dict(parse_qsl((await request.read()).decode(errors="replace")))

    def addresses(self, fields: dict[str, Any]) -> list[str]:
        return [fields["To"]] if "To" in fields else []

    def accept(self, request: web.Request, fields: dict[str, Any] | None) -> Accepted:
        if request.headers.get("Authorization") != AUTHORIZATION:
            raise Refusal(401, "Authenticate", code=20003)
        if request.match_info["account"] != ACCOUNT_SID:
            raise Refusal(404, "The requested resource was not found", code=20404)
        # Twilio finds no fields in a body that isn't a form, and complains of the first that it needs.
        form = fields if fields and request.content_type == FORM else {}
        _check_parties(form)
        _check_content(form)
        message = Received(
            provider=self.name,
            channel=self.channel,
            to=form["To"],
            text=form.get("Body"),
            data={key: value for key, value in form.items() if key not in ("To", "Body")},
            sender=form.get("From"),
            expires_at=time.time() + int(form["ValidityPeriod"]) if "ValidityPeriod" in form else None,
            id=_callback(form["StatusCallback"]).query.get("id") if "StatusCallback" in form else None,
            message_id="SM" + secrets.token_hex(16),
        )
        return Accepted([message], json_response(_resource(message), 201))

    def error_body(self, refusal: Refusal) -> object:
        code = refusal.code or (20003 if refusal.status == 401 else 20000 + refusal.status)
        return {
            "code": code,
            "message": refusal.reason,
            "more_info": f"https://www.twilio.com/docs/errors/{code}",
            "status": refusal.status,
        }

    def receipts(self, fates: list[Fate], webhook: str) -> list[Post]:
        return [_status(fate) for fate in fates if "StatusCallback" in fate.message.data]


def inbound_text(from_number: str, text: str, webhook: str) -> Post:
    fields = {"SmsStatus": "received", "From": from_number, "To": FROM_NUMBER, "Body": text, "NumMedia": "0"}
    return _signed(webhook, "SM" + secrets.token_hex(16), fields)


def _status(fate: Fate) -> Post:
    message, status = fate.message, "delivered"
    fields = {"To": message.to, "From": message.data.get("From", FROM_NUMBER)}
    if not fate.arrives:
        code = fate.code or USUAL_CODES[fate.event]
        # The 30000s come from carriers. With the others, the message never left Twilio.
        status = "undelivered" if code // 1000 == 30 else "failed"
        fields["ErrorCode"] = str(code)
    fields |= {"MessageStatus": status, "SmsStatus": status}
    return _signed(message.data["StatusCallback"].partition("#")[0], message.message_id, fields)


def _signed(url: str, sid: str, fields: dict[str, str]) -> Post:
    form = {"AccountSid": ACCOUNT_SID, "ApiVersion": "2010-04-01", "MessageSid": sid, "SmsSid": sid, **fields}
    signed = url + "".join(name + value for name, value in sorted(form.items()))
    signature = b64encode(hmac.digest(AUTH_TOKEN.encode(), signed.encode(), "sha1")).decode()
    return Post(url, urlencode(form).encode(), {"Content-Type": FORM, "X-Twilio-Signature": signature})


def _check_parties(form: dict[str, str]) -> None:
    to, sender, service = form.get("To"), form.get("From"), form.get("MessagingServiceSid")
    if not to:
        raise Refusal(400, "A 'To' phone number is required.", code=21604)
    if not sender and not service:
        raise Refusal(400, "A 'From' or 'MessagingServiceSid' parameter is required.", code=21603)
    # The real errors quote the number too, so a client must not pass their text on.
    if not E164.fullmatch(to):
        raise Refusal(400, f"Invalid 'To' Phone Number: {to[:40]}", code=21211)
    if sender and not SENDER.fullmatch(sender):
        raise Refusal(400, f"Invalid 'From' Phone Number: {sender[:40]}", code=21212)
    if service and not SERVICE_SID.fullmatch(service):
        raise Refusal(400, "The Messaging Service does not exist.", code=21701)
    if to == sender:
        raise Refusal(400, "'To' and 'From' cannot be the same number.", code=21266)


def _check_content(form: dict[str, str]) -> None:
    if not form.keys() & {"Body", "MediaUrl", "ContentSid"}:
        raise Refusal(400, "Message body is required.", code=21602)
    if len(form.get("Body", "")) > MAX_CHARACTERS:
        raise Refusal(400, f"The message body exceeds the {MAX_CHARACTERS} character limit.", code=21617)
    validity = form.get("ValidityPeriod", "1")
    if not (re.fullmatch("[0-9]{1,5}", validity) and 1 <= int(validity) <= MAX_VALIDITY_SECONDS):
        raise Refusal(400, f"ValidityPeriod must be from 1 to {MAX_VALIDITY_SECONDS} seconds.", code=21624)


def _callback(text: str) -> URL:
    """Unlike Twilio, this takes a loopback host: that is where an application under test listens."""
    try:
        url = URL(text)
    except ValueError:
        url = URL()
    if url.scheme not in ("http", "https") or not url.raw_host or "_" in url.raw_host:
        raise Refusal(400, "The StatusCallback URL is not a valid URL.", code=21609)
    return url


def _resource(message: Received) -> dict[str, object]:
    now = formatdate(message.at).replace("-0000", "+0000")
    service = message.data.get("MessagingServiceSid")
    uri = f"/2010-04-01/Accounts/{ACCOUNT_SID}/Messages/{message.message_id}"
    return {
        "sid": message.message_id,
        "account_sid": ACCOUNT_SID,
        "messaging_service_sid": service,
        "api_version": "2010-04-01",
        "status": "accepted" if service else "queued",
        "direction": "outbound-api",
        "to": message.to,
        "from": message.data.get("From"),
        "body": message.text,
        "date_created": now,
        "date_updated": now,
        "uri": f"{uri}.json",
        "subresource_uris": {"media": f"{uri}/Media.json"},
        **dict.fromkeys(("date_sent", "error_code", "error_message", "num_media", "num_segments", "price")),
        "price_unit": "USD",
    }
