"""Pages about watched items: files, subscriptions and the items themselves."""

from typing import TYPE_CHECKING

from flask import Blueprint, Response, request

from beacon.admin.dashboard.rendering import PAGE, page
from beacon.watch.rules.subscription import Subscription

if TYPE_CHECKING:
    from beacon.client import Beacon


def add_pages(routes: Blueprint, beacon: "Beacon") -> None:
    @routes.get("/files")
    def files() -> Response:
        return page("files", files=beacon.admin.files(PAGE))

    @routes.get("/subscriptions")
    def subscriptions() -> Response:
        query = request.args.get("q", "").strip()
        found = _subscriptions(beacon, query, request.args.get("after"))
        return page("subscriptions", query=query, found=found[:PAGE], more=len(found) > PAGE)

    @routes.get("/items")
    def items() -> Response:
        id = request.args.get("id", "").strip()
        # Explaining reads up to a thousand subscriptions, so it waits to be asked for.
        explanations = beacon.items.explain(id) if "explain" in request.args else None
        return page(
            "items", id=id, attributes=beacon.items.get(id) if id else None, explanations=explanations
        )


def _subscriptions(beacon: "Beacon", query: str, after: str | None) -> list[Subscription]:
    """More than a page, if there is more, of those with `query` as their id, user, notifier or item."""
    if not query:
        return beacon.subscriptions.list(after=after, limit=PAGE + 1)
    if not after and (exact := beacon.subscriptions.get(query)):
        return [exact]
    for field in ("user_id", "notifier", "item"):
        if found := beacon.subscriptions.list(**{field: query}, after=after, limit=PAGE + 1):
            return found
    return []
