"""Send, status and cancel under /api/v1. openapi.yaml describes them."""

from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from flask import Blueprint, Response, abort
from msgspec import json

from beacon.api.bodies import Many, One, decode
from beacon.authorization import bearer_token, guard, is_among
from beacon.errors import ConfigError, InvalidRequest
from beacon.json_answers import error_json
from beacon.json_api import answer, json_blueprint, json_body
from beacon.request import NotificationRequest, NotificationResponse, notification_id

if TYPE_CHECKING:
    from beacon.client import Beacon

OPENAPI = Path(__file__).with_name("openapi.yaml")


def blueprint(beacon: "Beacon") -> Blueprint:
    if not beacon.settings.api_tokens:
        raise ConfigError("api-tokens: give at least one token to serve the HTTP API")
    api = json_blueprint("beacon_api")
    api.url_prefix = "/api/v1"
    guard(api, partial(_authorize, [each.get_secret_value() for each in beacon.settings.api_tokens]))

    @api.post("/notifications")
    def send() -> Response:
        one = decode(json_body(), One)
        with beacon.database.transaction() as transaction:
            response = beacon.send(transaction.connection, one.request())
        return answer(json.encode(_accepted(one, response)), 202)

    @api.post("/batches")
    def send_many() -> Response:
        many = decode(json_body(), Many).notifications
        accepted = list(map(_accepted, many, _send_all(beacon, many)))
        return answer(json.encode({"notifications": accepted}), 202)

    @api.get("/notifications/<beacon_id:key>")
    def status(key: str) -> Response:
        return answer(json.encode(beacon.status(key) or abort(404, "no notification has this key")))

    @api.delete("/notifications/<beacon_id:key>")
    def cancel(key: str) -> Response:
        with beacon.database.transaction() as transaction:
            beacon.cancel(transaction.connection, key)
        return answer(json.encode({"id": notification_id(key), "key": key}), 202)

    @api.get("/openapi.yaml")
    def openapi() -> Response:
        return Response(OPENAPI.read_bytes(), mimetype="application/yaml")

    return api


def _send_all(beacon: "Beacon", many: Sequence[One]) -> list[NotificationResponse]:
    """`send_many` checks each request as it draws it, so the last one drawn is the one at fault."""
    drawn = 0

    def requests() -> Iterator[NotificationRequest]:
        nonlocal drawn
        for one in many:
            yield one.request()
            drawn += 1

    try:
        with beacon.database.transaction() as transaction:
            return beacon.send_many(transaction.connection, requests())
    except InvalidRequest as error:
        raise InvalidRequest(f"notifications[{drawn}]: {error}") from None


def _accepted(one: One, response: NotificationResponse) -> dict[str, object]:
    key = one.idempotency_key
    return {"id": response.id, "key": key, "status": response.status, "duplicate": response.duplicate}


def _authorize(tokens: Sequence[str]) -> bool | Response:
    if is_among(bearer_token(), tokens):
        return True
    refusal = answer(error_json("send one of api-tokens, as Authorization: Bearer TOKEN"), 401)
    refusal.headers["WWW-Authenticate"] = "Bearer"
    return refusal
