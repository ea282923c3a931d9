"""The inbox as JSON, for the host's signed-in user."""

from collections.abc import Callable
from typing import TYPE_CHECKING

from flask import Blueprint, Response, abort, request
from msgspec import DecodeError, json

from beacon.errors import ConfigError
from beacon.json_api import answer, json_blueprint, json_body
from beacon.request import identifier

if TYPE_CHECKING:
    from beacon.client import Beacon


def blueprint(beacon: "Beacon", current_user: Callable[[], object]) -> Blueprint:
    if not callable(current_user):
        raise ConfigError("current_user must be a function that returns the signed-in user's id, or None")
    routes = json_blueprint("beacon_inbox")

    def user() -> str:
        found = current_user()
        if found is None:
            abort(answer(b'{"error":"not signed in"}', 401))
        return identifier(found, "what current_user returned")

    def number(name: str) -> int | None:
        value = request.args.get(name, type=int)
        return (
            abort(400, f"{name} must be a whole number") if value is None and name in request.args else value
        )

    @routes.get("/", strict_slashes=False)
    def page() -> Response:
        user_id, limit, unread = user(), number("limit"), request.args.get("unread") in ("1", "true")
        found = beacon.inbox.list(
            user_id, before=number("before"), limit=20 if limit is None else limit, unread=unread
        )
        return answer(json.encode(found))

    @routes.get("/unread")
    def unread() -> Response:
        return answer(json.encode({"unread": beacon.inbox.unread(user())}))

    @routes.post("/read")
    def read() -> Response:
        user_id = user()
        try:
            body = json.decode(json_body(), type=dict[str, list[int] | bool])
        except DecodeError:
            body = {}
        ids = body.get("ids")
        if not isinstance(ids, list) and body != {"all": True}:
            abort(400, 'send {"ids": [1, 2]} or {"all": true}')
        return answer(
            json.encode({"marked": beacon.inbox.mark_read(user_id, ids if isinstance(ids, list) else None)})
        )

    return routes
