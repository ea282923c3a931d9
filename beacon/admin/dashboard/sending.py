"""Pages about what is being sent: the overview, search, dead letters, providers and broadcasts."""

from collections.abc import Callable
from datetime import UTC, datetime, timedelta
from typing import TYPE_CHECKING
from urllib.parse import unquote

from flask import Blueprint, Response, abort, request

from beacon.admin.dashboard.charts import BARS, charts
from beacon.admin.dashboard.rendering import PAGE, done, page

if TYPE_CHECKING:
    from beacon.client import Beacon

MOST_FOUND = 20


def add_pages(routes: Blueprint, beacon: "Beacon") -> None:
    @routes.get("/")
    def overview() -> Response:
        minutes = 24 * 60 if request.args.get("span") == "day" else 60
        state = beacon.admin.overview()
        bar = timedelta(minutes=minutes / BARS)
        drawn = charts(beacon.admin.activity(minutes), beacon.settings.providers, datetime.now(UTC), bar)
        return page(
            "overview", state=state, charts=drawn, minutes=minutes, providers=beacon.admin.providers()
        )

    @routes.post("/pause")
    def pause() -> Response:
        beacon.admin.pause(request.form["channel"])
        return done("paused", ".overview")

    @routes.post("/resume")
    def resume() -> Response:
        beacon.admin.resume(request.form["channel"])
        return done("resumed", ".overview")

    @routes.get("/search")
    def search() -> Response:
        typed = request.args.get("q", "")
        # A pasted key often has a space at one end, but so may a real one.
        spellings = dict.fromkeys([typed, typed.strip()]) if typed.strip() else ()
        found = next(filter(None, (beacon.admin.search(each, MOST_FOUND) for each in spellings)), [])
        timelines = [timeline for each in found if (timeline := beacon.admin.timeline(each.key))]
        return page("search", query=typed, timelines=timelines, more=len(found) == MOST_FOUND)

    @routes.get("/dead-letters")
    def dead_letters() -> Response:
        if (reason := request.args.get("reason")) is None:
            return page("dead_letters", groups=beacon.admin.dead_letter_groups())
        letters = beacon.admin.dead_letters(reason=reason, limit=PAGE)
        return page("dead_letters_of_reason", page="dead_letters", reason=reason, letters=letters)

    @routes.post("/dead-letters/replay")
    def replay() -> Response:
        return _change_dead_letters(beacon.admin.replay, "replayed")

    @routes.post("/dead-letters/discard")
    def discard() -> Response:
        return _change_dead_letters(beacon.admin.discard, "discarded")

    @routes.get("/providers")
    def providers() -> Response:
        return page("providers", providers=beacon.admin.providers())

    @routes.get("/broadcasts")
    def broadcasts() -> Response:
        # The progress of some broadcasts takes reading every member, so it is shown for one at a time.
        key = request.args.get("key")
        progress = (
            (beacon.broadcast_progress(key) or abort(404, "No broadcast has this key.")) if key else None
        )
        return page("broadcasts", broadcasts=beacon.admin.broadcasts(PAGE), progress=progress)

    @routes.post("/broadcasts/cancel")
    def cancel() -> Response:
        key = request.form["key"]
        if beacon.status(key) is None:
            abort(404, "No broadcast has this key.")
        with beacon.database.transaction() as transaction:
            beacon.cancel(transaction.connection, key)
        return done("cancelled", ".broadcasts")


def _change_dead_letters(change: Callable[..., int], notice: str) -> Response:
    """Apply `change` to those that the form names, and go back to the page that it was on."""
    form = request.form
    # The page percent-encodes a reason, because a browser rewrites the line breaks in a field.
    reason = unquote(form["reason"]) if "reason" in form else None
    if (id := form.get("id", type=int)) is not None:
        count = change([id])
        if "q" in form:
            return done(notice, ".search", count=count, q=form["q"])
        return done(notice, ".dead_letters", count=count, reason=reason)
    if "id" in form or (reason is None) == ("all" not in form):
        abort(400, "Choose one dead letter, a reason, or all of them.")
    return done(notice, ".dead_letters", count=change(reason=reason, all=reason is None))
