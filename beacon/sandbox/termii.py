"""Termii's SMS send, and its delivery reports."""

import hmac
import re
import secrets
import time
from pathlib import Path
from typing import Annotated, Any, Literal

import msgspec
from aiohttp import web
from msgspec import Meta

from beacon.sandbox.inbox import Received
from beacon.sandbox.provider import JSON, Accepted, Fate, Post, Provider, Refusal, json_response

API_KEY = "sandbox-termii-key"
SECRET_KEY = "sandbox-termii-secret"
MAX_NUMBERS = 100
NUMBER = re.compile(r"[1-9][0-9]{6,14}")


class Sms(msgspec.Struct):
    to: str | Annotated[list[str], Meta(min_length=1, max_length=MAX_NUMBERS)]
    sms: Annotated[str, Meta(min_length=1)]
    type: Literal["plain", "unicode"]
    channel: Literal["dnd", "generic"]
    sender: str = msgspec.field(name="from")


class Termii(Provider):
    name = "termii"
    channel = "sms"
    path = "/api/sms/send"

    def settings(self, url: str, folder: Path) -> dict[str, str]:
        return {"api-key": API_KEY, "from": "Sandbox", "webhook-key": SECRET_KEY}

    def addresses(self, fields: dict[str, Any]) -> list[str]:
        """With a plus, so that one filter finds a number's messages at either provider."""
        to = fields.get("to", [])
        return [f"+{number}" for number in (to if isinstance(to, list) else [to])]

    def accept(self, request: web.Request, fields: dict[str, Any] | None) -> Accepted:
        if fields is None or request.content_type != "application/json":
            raise Refusal(400, "The body must be JSON.")
        if fields.get("api_key") != API_KEY:
            raise Refusal(401, "Unauthorized: no valid API key provided.")
        try:
            sms = msgspec.convert(fields, Sms)
        except msgspec.ValidationError as error:
            raise Refusal(400, str(error)) from None
        if not 3 <= len(sms.sender) <= 11:
            raise Refusal(400, "Invalid Sender Id")
        numbers = self.addresses(fields)
        if not all(NUMBER.fullmatch(number[1:]) for number in numbers):
            raise Refusal(400, "A phone number must be in international format, without a plus.")
        message_id = str(10**24 + secrets.randbelow(9 * 10**24))
        data = {"from": sms.sender, "type": sms.type, "channel": sms.channel}
        messages = [
            Received(
                provider=self.name,
                channel=self.channel,
                to=to,
                text=sms.sms,
                data=data,
                sender=sms.sender,
                message_id=message_id,
            )
            for to in numbers
        ]
        answer = {
            "code": "ok",
            "message_id": message_id,
            "message_id_str": message_id,
            "message": "Successfully Sent",
            "balance": 1000.0,
            "user": "Sandbox",
        }
        return Accepted(messages, json_response(answer))

    def error_body(self, refusal: Refusal) -> object:
        # Termii has no error codes, so a fault's code serves as the text.
        return {"code": refusal.status, "message": str(refusal.code or refusal.reason)}

    def receipts(self, fates: list[Fate], webhook: str) -> list[Post]:
        return [_report(fate, webhook) for fate in fates]


def _report(fate: Fate, webhook: str) -> Post:
    message = fate.message
    body = msgspec.json.encode(
        {
            "type": "outbound",
            "id": secrets.token_hex(12),
            "message_id": message.message_id,
            "receiver": message.to.removeprefix("+"),
            "sender": message.data["from"],
            "message": message.text,
            "sent_at": time.strftime("%Y-%m-%d %H:%M:%S", time.gmtime(message.at)),
            "cost": "0",
            "status": "DELIVERED | Message delivered to handset" if fate.arrives else "Message Failed",
            "channel": message.data["channel"],
        }
    )
    signature = hmac.new(SECRET_KEY.encode(), body, "sha512").hexdigest()
    return Post(webhook, body, JSON | {"X-Termii-Signature": signature})
