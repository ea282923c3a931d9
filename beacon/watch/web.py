"""Blueprints for a host's Flask app: items to read, and subscriptions to manage."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from flask import Blueprint, Response, abort, request
from msgspec import json
from werkzeug.exceptions import HTTPException
from werkzeug.routing import PathConverter

from beacon.authorization import guard
from beacon.errors import ConfigError, DatabaseError, InvalidRequest
from beacon.watch.subscriptions_input import fields_of, json_values
from beacon.watch.web_answers import HEADERS, NO_DATABASE, NO_ITEM, error_json

if TYPE_CHECKING:
    from beacon.client import Beacon

MAX_BODY_BYTES = 2**20
MAX_PAGE = 1000


class _AnyId(PathConverter):
    """Unlike a path, an id may begin with a slash."""

    regex = r"[\s\S]+?"
    part_isolating = False


def items_blueprint(
    beacon: "Beacon", *, authorize: Callable[[], object] | None = None, public: bool = False
) -> Blueprint:
    if (public is True) == (authorize is not None):
        raise ConfigError("items_blueprint needs either `authorize` or `public=True`")
    blueprint = _json_blueprint("beacon_items")
    if authorize is not None:
        guard(blueprint, authorize)

    @blueprint.get("/<beacon_id:id>")
    def item(id: str) -> Response:
        text = beacon.items.as_json([id]).get(id)
        return _answer(NO_ITEM, 404) if text is None else _answer(text)

    return blueprint


def subscriptions_blueprint(beacon: "Beacon", *, authorize: Callable[[], object]) -> Blueprint:
    blueprint = _json_blueprint("beacon_subscriptions")
    guard(blueprint, authorize)

    def add(fields: object, status: int) -> Response:
        with beacon.database.transaction() as transaction:
            stored = beacon.subscriptions.add(transaction.connection, fields)  # type: ignore[arg-type]
        return _answer(json.encode(stored), status)

    @blueprint.get("/", strict_slashes=False)
    def page() -> Response:
        query = request.args.to_dict()
        limit = request.args.get("limit", type=int) if query.pop("limit", None) is not None else MAX_PAGE
        if not limit or not 1 <= limit <= MAX_PAGE:
            abort(400, f"limit must be 1 to {MAX_PAGE}")
        if query.keys() - {"user_id", "notifier", "item", "after"}:
            abort(400, "the query may hold only user_id, notifier, item, after and limit")
        found = beacon.subscriptions.list(**query, limit=limit + 1)
        after = found[limit - 1].id if len(found) > limit else None
        return _answer(json.encode({"subscriptions": found[:limit], "after": after}))

    @blueprint.post("/", strict_slashes=False)
    def post() -> Response:
        return add(_body(), 201)

    @blueprint.get("/<beacon_id:id>")
    def get(id: str) -> Response:
        return _answer(json.encode(beacon.subscriptions.get(id) or abort(404, "no such subscription")))

    @blueprint.put("/<beacon_id:id>")
    def put(id: str) -> Response:
        fields = fields_of(_body())
        if str(fields.setdefault("id", id)) != id:
            abort(400, "the id in the body differs from that in the path")
        return add(fields, 200)

    @blueprint.delete("/<beacon_id:id>")
    def delete(id: str) -> Response:
        with beacon.database.transaction() as transaction:
            removed = beacon.subscriptions.remove(transaction.connection, id)
        return _answer("", 204) if removed else abort(404, "no such subscription")

    return blueprint


def _json_blueprint(name: str) -> Blueprint:
    blueprint = Blueprint(name, __name__)
    blueprint.record_once(lambda state: state.app.url_map.converters.update(beacon_id=_AnyId))
    blueprint.register_error_handler(InvalidRequest, lambda error: _answer(error_json(str(error)), 400))
    blueprint.register_error_handler(DatabaseError, lambda _: _answer(NO_DATABASE, 503))
    for status in (400, 404, 413, 415):  # Not 401 or 403, which are the host's to answer.
        blueprint.register_error_handler(status, _refusal)
    return blueprint


def _body() -> Any:
    """Another site's form can't send this content type, so it can't ride on the user's cookie."""
    if not request.is_json:
        abort(415, "send Content-Type: application/json")
    request.max_content_length = MAX_BODY_BYTES
    return json_values(request.get_data())


def _refusal(error: HTTPException) -> Response:
    return _answer(error_json(error.description or error.name), error.code or 400)


def _answer(body: str | bytes, status: int = 200) -> Response:
    return Response(body, status, HEADERS)
