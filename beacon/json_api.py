"""What Beacon's JSON blueprints share."""

from flask import Blueprint, Response, abort, request
from werkzeug.exceptions import HTTPException
from werkzeug.routing import PathConverter

from beacon.errors import DatabaseError, InvalidRequest
from beacon.json_answers import HEADERS, NO_DATABASE, error_json

MAX_BODY_BYTES = 2**20


class _AnyId(PathConverter):
    """Unlike a path, an id may begin with a slash."""

    regex = r"[\s\S]+?"
    part_isolating = False


def json_blueprint(name: str) -> Blueprint:
    blueprint = Blueprint(name, __name__)
    blueprint.record_once(lambda state: state.app.url_map.converters.update(beacon_id=_AnyId))
    blueprint.register_error_handler(InvalidRequest, lambda error: answer(error_json(str(error)), 400))
    blueprint.register_error_handler(DatabaseError, lambda _: answer(NO_DATABASE, 503))
    for status in (400, 404, 413, 415):  # Not 401 or 403, which are the host's to answer.
        blueprint.register_error_handler(status, _refusal)
    return blueprint


def json_body() -> bytes:
    """Another site's form can't send this content type, so it can't ride on the user's cookie."""
    if not request.is_json:
        abort(415, "send Content-Type: application/json")
    request.max_content_length = MAX_BODY_BYTES
    return request.get_data()


def _refusal(error: HTTPException) -> Response:
    return answer(error_json(error.description or error.name), error.code or 400)


def answer(body: str | bytes, status: int = 200) -> Response:
    return Response(body, status, HEADERS)
