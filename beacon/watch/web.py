"""Blueprints for a host's Flask app: items to read, and subscriptions to manage."""

from collections.abc import Callable
from typing import TYPE_CHECKING

from flask import Blueprint, Response, abort, request
from msgspec import json

from beacon.authorization import guard
from beacon.errors import ConfigError
from beacon.json_answers import NO_ITEM
from beacon.json_api import answer, json_blueprint, json_body
from beacon.watch.subscriptions.checking import fields_of, json_values

if TYPE_CHECKING:
    from beacon.client import Beacon

MAX_PAGE = 1000


def items_blueprint(
    beacon: "Beacon", *, authorize: Callable[[], object] | None = None, public: bool = False
) -> Blueprint:
    if (public is True) == (authorize is not None):
        raise ConfigError("items_blueprint needs either `authorize` or `public=True`")
    blueprint = json_blueprint("beacon_items")
    if authorize is not None:
        guard(blueprint, authorize)

    @blueprint.get("/<beacon_id:id>")
    def item(id: str) -> Response:
        text = beacon.items.as_json([id]).get(id)
        return answer(NO_ITEM, 404) if text is None else answer(text)

    return blueprint


def subscriptions_blueprint(beacon: "Beacon", *, authorize: Callable[[], object]) -> Blueprint:
    blueprint = json_blueprint("beacon_subscriptions")
    guard(blueprint, authorize)

    def add(fields: object, status: int) -> Response:
        with beacon.database.transaction() as transaction:
            stored = beacon.subscriptions.add(transaction.connection, fields)  # type: ignore[arg-type]
        return answer(json.encode(stored), status)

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
        return answer(json.encode({"subscriptions": found[:limit], "after": after}))

    @blueprint.post("/", strict_slashes=False)
    def post() -> Response:
        return add(json_values(json_body()), 201)

    @blueprint.get("/<beacon_id:id>")
    def get(id: str) -> Response:
        return answer(json.encode(beacon.subscriptions.get(id) or abort(404, "no such subscription")))

    @blueprint.put("/<beacon_id:id>")
    def put(id: str) -> Response:
        fields = fields_of(json_values(json_body()))
        if str(fields.setdefault("id", id)) != id:
            abort(400, "the id in the body differs from that in the path")
        return add(fields, 200)

    @blueprint.delete("/<beacon_id:id>")
    def delete(id: str) -> Response:
        with beacon.database.transaction() as transaction:
            removed = beacon.subscriptions.remove(transaction.connection, id)
        return answer("", 204) if removed else abort(404, "no such subscription")

    return blueprint
