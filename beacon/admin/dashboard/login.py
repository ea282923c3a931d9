"""The check that `beacon serve` puts before the dashboard and the metrics."""

from collections.abc import Callable

from flask import Response, request

from beacon.authorization import bearer_token, is_among

_CHALLENGE = {"WWW-Authenticate": 'Basic realm="Beacon", charset="UTF-8"'}


def token_check(token: str) -> Callable[[], bool | Response]:
    """An `authorize` that takes `token` as a bearer token, or as the password of HTTP Basic with any name."""

    def authorize() -> bool | Response:
        login = request.authorization
        password = login.password if login and login.type == "basic" else None
        if is_among(bearer_token() or password, [token]):
            return True
        return Response(
            "Log in with any name, and admin-token as the password.\n", 401, _CHALLENGE, "text/plain"
        )

    return authorize
