"""Matches as signed POSTs, by the Standard Webhooks specification."""

import hmac
import re
import time
from base64 import b64decode, b64encode
from typing import Annotated

from pydantic import AfterValidator, PositiveInt, SecretStr

from beacon.enums import Channel
from beacon.message import Message, Outcome, Verdict
from beacon.providers.base import HttpProvider, HttpRequest, HttpResponse, ProviderOptions
from beacon.providers.wire import JSON, refusal


def _key(secret: SecretStr) -> bytes:
    try:
        key = b64decode(secret.get_secret_value().strip().removeprefix("whsec_"), validate=True)
    except ValueError:
        key = b""
    if len(key) < 24:
        raise ValueError("write whsec_ and then at least 24 bytes in base64")
    return key


def _check_secret(secret: SecretStr) -> SecretStr:
    _key(secret)
    return secret


def _check_url(url: SecretStr) -> SecretStr:
    if not re.fullmatch(r"https?://[!-~]+", url.get_secret_value()):
        raise ValueError("write a URL such as https://example.com/hooks/items")
    return url


class WebhookOptions(ProviderOptions):
    url: Annotated[SecretStr, AfterValidator(_check_url)]
    secret: Annotated[SecretStr, AfterValidator(_check_secret)]
    max_in_flight: PositiveInt = 16


class Webhook(HttpProvider):
    name = "webhook"
    channel = Channel.NOTIFIER
    options_type = WebhookOptions

    def __init__(self, options: WebhookOptions, webhook_url: str | None) -> None:
        super().__init__(options, webhook_url)
        self._url = options.url.get_secret_value()
        self._key = _key(options.secret)

    def build(self, message: Message) -> HttpRequest:
        now, body = str(int(time.time())), message.text.encode()
        signature = b64encode(
            hmac.digest(self._key, f"{message.id}.{now}.".encode() + body, "sha256")
        ).decode()
        signed = {"webhook-id": message.id, "webhook-timestamp": now, "webhook-signature": f"v1,{signature}"}
        return HttpRequest(self._url, JSON | signed, body)

    def classify(self, response: HttpResponse) -> Outcome:
        if 200 <= response.status < 300:
            return Outcome(Verdict.SENT)
        # The receiver can tell a repeat by its id, so a server error is no reason to hold back.
        meaning = (Verdict.TRANSIENT, "server error") if response.status >= 500 else None
        return refusal(self.name, response, meaning=meaning)
