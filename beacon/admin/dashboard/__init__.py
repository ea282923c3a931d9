"""The dashboard: pages rendered on the server, with no script and nothing from another host."""

from collections.abc import Callable
from importlib.resources import files
from typing import TYPE_CHECKING

from flask import Blueprint, Response
from werkzeug.exceptions import HTTPException

from beacon.admin.dashboard import content, sending, watching
from beacon.admin.dashboard.protection import protect
from beacon.admin.dashboard.rendering import page
from beacon.authorization import guard
from beacon.errors import BeaconError, InvalidRequest

if TYPE_CHECKING:
    from beacon.client import Beacon


def blueprint(beacon: "Beacon", authorize: Callable[[], object]) -> Blueprint:
    routes = Blueprint("beacon_dashboard", __name__, url_prefix="/dashboard")
    guard(routes, authorize)
    protect(routes)
    for section in (sending, content, watching):
        section.add_pages(routes, beacon)
    routes.add_url_rule("/dashboard.css", view_func=stylesheet)
    routes.register_error_handler(BeaconError, _trouble)
    for status in (400, 403, 404, 413):
        routes.register_error_handler(status, _refusal)
    return routes


def stylesheet() -> Response:
    text = files(__package__).joinpath("dashboard.css").read_bytes()
    return Response(text, mimetype="text/css", headers={"Cache-Control": "private, max-age=300"})


def _trouble(error: BeaconError) -> Response:
    return page("error", 400 if isinstance(error, InvalidRequest) else 503, message=str(error))


def _refusal(error: HTTPException) -> Response:
    return page("error", error.code or 400, message=error.description)
