"""Pages that take an address or a context. Those come only in the body of a POST, which no log records."""

from typing import TYPE_CHECKING, Any

from flask import Blueprint, Response, request
from msgspec import DecodeError, json

from beacon.admin.dashboard.protection import PREVIEW_POLICY
from beacon.admin.dashboard.rendering import PAGE, page
from beacon.enums import Channel
from beacon.errors import InvalidRequest, TemplateError
from beacon.request import type_name
from beacon.templates import Content

if TYPE_CHECKING:
    from beacon.client import Beacon

_ADDRESSED = (Channel.EMAIL, Channel.SMS, Channel.PUSH, Channel.CHAT)


def add_pages(routes: Blueprint, beacon: "Beacon") -> None:
    @routes.route("/suppressions", methods=["GET", "POST"])
    def suppressions() -> Response:
        found, problem = None, None
        if request.method == "POST":
            given = request.form["address"], request.form.get("channel")
            changes = {"add": beacon.suppressions.add, "remove": beacon.suppressions.remove}
            try:
                if change := changes.get(request.form.get("do", "")):
                    change(*given)
                found = beacon.suppressions.lookup(*given)
            except InvalidRequest as error:
                problem = str(error)
        latest = beacon.admin.suppressions(PAGE)
        status = 400 if problem else 200
        return page("suppressions", status, found=found, problem=problem, latest=latest, channels=_ADDRESSED)

    @routes.route("/templates", methods=["GET", "POST"])
    def templates() -> Response:
        form = request.form
        previews, problem = None, None
        if request.method == "POST":
            try:
                previews = _previews(beacon, form["type"], form.get("locale", "").strip(), form["context"])
            except InvalidRequest as error:
                problem = str(error)
        types, status = sorted(beacon.catalog.types), 400 if problem else 200
        response = page("templates", status, types=types, form=form, previews=previews, problem=problem)
        response.headers["Content-Security-Policy"] = PREVIEW_POLICY
        return response


def _previews(beacon: "Beacon", type: str, locale: str, text: str) -> dict[Channel, Content | str]:
    """What each channel would get, or why it can't be rendered. Others than the type's own may lack a template."""
    try:
        context = json.decode(text.strip() or "{}", type=dict[str, Any])
    except (DecodeError, RecursionError):
        raise InvalidRequest('the context must be a JSON object, such as {"code": "123456"}') from None
    own = beacon.catalog.require(type_name(type)).channels
    found: dict[Channel, Content | str] = {}
    for channel in dict.fromkeys([*own, *_ADDRESSED, Channel.INBOX]):
        try:
            found[channel] = beacon.admin.preview(type, channel, locale, context)
        except TemplateError as error:
            if channel in own:
                found[channel] = str(error)
    return found
