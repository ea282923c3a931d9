"""Puts a blueprint behind the host's own check of who is asking."""

from collections.abc import Callable, Iterable
from hashlib import sha256
from hmac import compare_digest
from inspect import isawaitable, iscoroutine, iscoroutinefunction

from flask import Blueprint, jsonify, request
from flask.typing import ResponseReturnValue
from werkzeug import Response

from beacon.errors import ConfigError

_NOT_ASYNC = "authorize must be a plain function, not a coroutine function"


def guard(blueprint: Blueprint, authorize: Callable[[], object] | None) -> None:
    """Call `authorize` before each request to the blueprint. Only True lets the request through.

    Text, a tuple or a method that was never called would all count as true, yet may be meant as refusals. A
    Response, such as a redirect to a login page, is sent as it is; anything else gives 403.
    """
    if not callable(authorize):
        raise ConfigError("authorize must be a function that returns True if the current request is allowed")
    if iscoroutinefunction(authorize):
        raise ConfigError(_NOT_ASYNC)

    @blueprint.before_request
    def check() -> ResponseReturnValue | None:
        verdict = authorize()
        if verdict is True:
            return None
        if isawaitable(verdict):
            if iscoroutine(verdict):
                verdict.close()
            raise ConfigError(_NOT_ASYNC)
        return verdict if isinstance(verdict, Response) else (jsonify(error="not allowed"), 403)


def bearer_token() -> str | None:
    scheme, _, token = request.headers.get("Authorization", "").partition(" ")
    return token.strip() if scheme.lower() == "bearer" else None


def is_among(given: str | None, tokens: Iterable[str]) -> bool:
    """Digests are compared, so that the time taken shows neither a token's text nor its length."""
    digest = sha256((given or "").encode()).digest()
    return bool(sum(compare_digest(digest, sha256(token.encode()).digest()) for token in tokens))
