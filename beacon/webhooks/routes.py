"""The blueprint. It returns its refusals and raises none, or a host's error handler could make one a 200."""

import logging
from collections.abc import Mapping
from contextlib import suppress
from typing import TYPE_CHECKING, cast

from flask import Blueprint, Response, current_app, request
from werkzeug.exceptions import HTTPException, RequestEntityTooLarge

from beacon.enums import Channel
from beacon.errors import BadSignature, BeaconError
from beacon.providers.base import HttpProvider, Webhook
from beacon.receipt import Event, Receipt
from beacon.signing import PREFIX
from beacon.store import receipts
from beacon.webhooks import pages

if TYPE_CHECKING:
    from beacon.client import Beacon

MAX_BODY = 4 * 1024 * 1024
"""In bytes. The largest real posts are SendGrid's, of about 768 KB."""

_ANY_ORIGIN = {
    "Access-Control-Allow-Origin": "*",
    "Access-Control-Allow-Methods": "POST",
    "Access-Control-Allow-Headers": "*",
    "Access-Control-Max-Age": "86400",
}

log = logging.getLogger(__name__)


def blueprint(beacon: "Beacon") -> Blueprint:
    routes = Blueprint("beacon_webhooks", __name__, url_prefix=PREFIX)

    @routes.post("/webhooks/<name>")
    def webhook(name: str) -> Response:
        return _take_receipts(beacon, name)

    @routes.route("/unsubscribe/<token>", methods=["GET", "POST"])
    def unsubscribe(token: str) -> Response:
        return _unsubscribe(beacon, token)

    @routes.route("/ack/<token>", methods=["POST", "OPTIONS"])
    def acknowledge(token: str) -> Response:
        response = _acknowledge(beacon, token) if request.method == "POST" else _text(200, "")
        response.headers.update(_ANY_ORIGIN)
        return response

    @routes.app_url_value_preprocessor
    def keep_the_body(endpoint: str | None, values: object) -> None:
        """This runs ahead of every `before_request` hook. One that read the form would use up the body."""
        if is_public():
            with suppress(HTTPException):  # The view meets it again.
                _body()

    return routes


def is_public() -> bool:
    """Whether one of the views above is to answer the current request."""
    view = current_app.view_functions.get(request.endpoint or "")
    return getattr(view, "__module__", None) == __name__


def _take_receipts(beacon: "Beacon", name: str) -> Response:
    try:
        provider = beacon.provider(name)
        if provider is None or not isinstance(provider.protocol, HttpProvider):
            return _text(404, "No provider of this name sends receipts here.")
        # A proxy may have changed all of the URL but its query.
        query = request.query_string.decode("latin-1")
        url = (provider.protocol.webhook_url or "") + (f"?{query}" if query else "")
        headers = cast("Mapping[str, str]", request.headers)
        found = provider.protocol.read_receipts(Webhook(url, headers, _body()))
        if found:
            receipts.record(
                beacon.database,
                beacon.signer,
                provider.name,
                provider.channel,
                found,
                echoes_id=provider.protocol.echoes_id,
            )
    except RequestEntityTooLarge:
        return _text(413, f"The body is over {MAX_BODY} bytes.")
    except BadSignature as error:
        log.warning("Refused a webhook for %s: %s", name, error)
        return _unverified()
    except BeaconError as error:
        return _unavailable(error)
    media_type, body = provider.protocol.webhook_reply
    return Response(body, mimetype=media_type)


def _unsubscribe(beacon: "Beacon", token: str) -> Response:
    try:
        address_hash = beacon.signer.unsubscribed_hash(token)
        if address_hash is None:
            return pages.bad_link()
        if request.method != "POST":  # Mail scanners fetch every link.
            return pages.question()
        beacon.suppressions.unsubscribe_hash(address_hash)
    except BeaconError as error:
        log.error("Could not record an unsubscribe: %s", error)
        return pages.try_again()
    return pages.unsubscribed()


def _acknowledge(beacon: "Beacon", token: str) -> Response:
    try:
        message_id = beacon.signer.acknowledged_id(token)
        if message_id is None:
            return _unverified()
        delivered = Receipt(Event.DELIVERED, message_id)
        receipts.record(beacon.database, beacon.signer, None, Channel.PUSH, [delivered])
    except BeaconError as error:
        return _unavailable(error)
    return _text(200, "")


def _body() -> bytes:
    # This replaces the host's limit. A chunked body is cut at the limit without an error, hence the extra byte.
    request.max_content_length = MAX_BODY + 1
    body = request.get_data()
    if len(body) > MAX_BODY:
        raise RequestEntityTooLarge
    return body


def _unverified() -> Response:
    return _text(403, "The signature can't be verified.")


def _unavailable(error: BeaconError) -> Response:
    log.error("Could not store a receipt: %s", error)
    return _text(503, "Nothing was stored. Try again later.")


def _text(status: int, text: str) -> Response:
    return Response(text, status, mimetype="text/plain")
