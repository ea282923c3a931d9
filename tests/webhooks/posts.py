"""Webhooks as each provider signs them, made without Beacon's code or the makers' packages."""

import hmac
import json
import time
from base64 import b64encode
from pathlib import Path
from typing import NamedTuple
from urllib.parse import urlencode
from uuid import uuid4

from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.hazmat.primitives.hashes import SHA256
from cryptography.hazmat.primitives.serialization import Encoding, PublicFormat
from werkzeug.datastructures import Headers

from beacon.providers import BUILT_IN, open_provider
from beacon.providers.base import Webhook

PUBLIC_URL = "https://shop.example.com/app"
KEY = "signing-s3cret"

_PRIVATE_KEY = ec.generate_private_key(ec.SECP256R1())
_PUBLIC_KEY = _PRIVATE_KEY.public_key().public_bytes(Encoding.DER, PublicFormat.SubjectPublicKeyInfo)
_ACCOUNTS = {
    "twilio": {"account-sid": "AC1", "api-key": "SK1", "api-secret": "a", "from-number": "+14155550100"},
    "termii": {"api-key": "a", "from": "Shop"},
    "sendgrid": {"api-key": "a", "from-email": "shop@example.com"},
    "mailgun": {"api-key": "a", "from-email": "shop@example.com", "domain": "example.com"},
}
KEYS = {
    "twilio": {"auth-token": KEY},
    "termii": {"webhook-key": KEY},
    "sendgrid": {"webhook-key": b64encode(_PUBLIC_KEY).decode()},
    "mailgun": {"webhook-key": KEY},
}


def settings(name, keys=None):
    return {"name": name, **_ACCOUNTS[name], **(KEYS[name] if keys is None else keys)}


def protocol(name, keys=None, webhook_url=PUBLIC_URL):
    values = settings(name, keys)
    channel = BUILT_IN[name].channel
    return open_provider(values, channel, at="", folder=Path(), webhook_url=lambda _: webhook_url).protocol


class Post(NamedTuple):
    provider: str
    headers: dict
    body: bytes
    query: str = ""

    @property
    def path(self):
        return f"/notifications/webhooks/{self.provider}{self.query}"

    def read(self, keys=None):
        webhook = Webhook(PUBLIC_URL + self.path, Headers(self.headers), self.body)
        return protocol(self.provider, keys).read_receipts(webhook)

    def to(self, client, **options):
        return client.post(self.path, data=self.body, headers=self.headers, **options)


def twilio(query="", key=KEY, **fields):
    fields = {"MessageSid": f"SM{uuid4().hex}", "Blank": "", **fields}
    post = Post(
        "twilio", {"Content-Type": "application/x-www-form-urlencoded"}, urlencode(fields).encode(), query
    )
    signed = PUBLIC_URL + post.path + "".join(name + fields[name] for name in sorted(fields))
    post.headers["X-Twilio-Signature"] = b64encode(
        hmac.digest(key.encode(), signed.encode(), "sha1")
    ).decode()
    return post


def termii(key=KEY, **fields):
    body = json.dumps({"type": "outbound", **fields}).encode()
    return Post("termii", {"X-Termii-Signature": hmac.digest(key.encode(), body, "sha512").hex()}, body)


def sendgrid(*events, key=KEY, hours_ago=0, size=0):
    body, timestamp = (json.dumps(events) + "\r\n").encode().ljust(size), _timestamp(hours_ago)
    signer = _PRIVATE_KEY if key == KEY else ec.generate_private_key(ec.SECP256R1())
    signature = signer.sign(timestamp.encode() + body, ec.ECDSA(SHA256()))
    headers = {
        "X-Twilio-Email-Event-Webhook-Timestamp": timestamp,
        "X-Twilio-Email-Event-Webhook-Signature": b64encode(signature).decode(),
    }
    return Post("sendgrid", headers, body)


def mailgun(event, key=KEY, hours_ago=0, token=None, signed_as="signature"):
    timestamp, token = _timestamp(hours_ago), token or uuid4().hex
    digest = hmac.digest(key.encode(), f"{timestamp}{token}".encode(), "sha256").hex()
    signature = {"timestamp": timestamp, "token": token, "signature": "0", signed_as: digest}
    return Post("mailgun", {}, json.dumps({"signature": signature, "event-data": event}).encode())


def _timestamp(hours_ago):
    return str(int(time.time() - hours_ago * 3600))
