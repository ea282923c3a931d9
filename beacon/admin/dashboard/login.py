"""The check that `beacon serve` puts before the dashboard and the metrics."""

from collections.abc import Callable
from hmac import compare_digest

from flask import Response, request

_CHALLENGE = {"WWW-Authenticate": 'Basic realm="Beacon", charset="UTF-8"'}


def token_check(token: str) -> Callable[[], bool | Response]:
    """An `authorize` that takes `token` as a bearer token, or as the password of HTTP Basic with any name."""

    def authorize() -> bool | Response:
        scheme, _, given = request.headers.get("Authorization", "").partition(" ")
        if scheme.lower() != "bearer":
            login = request.authorization
            given = (login and login.type == "basic" and login.password) or ""
        if compare_digest(given.encode(), token.encode()):
            return True
        return Response(
            "Log in with any name, and admin-token as the password.\n", 401, _CHALLENGE, "text/plain"
        )

    return authorize
