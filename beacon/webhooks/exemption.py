"""Lets the public paths past a host's global login and CSRF checks."""

from contextlib import suppress

from flask import Flask
from flask.typing import ResponseReturnValue

from beacon.webhooks.routes import is_public


def exempt(app: Flask) -> None:
    """On the public paths, the app's `before_request` hooks can't refuse a request.

    They still run, up to the first that answers or raises, as the app's `after_request` hooks may count on
    them. Flask's own method is wrapped, so hooks and the blueprint may be added before or after this call.
    """
    run_hooks = app.preprocess_request

    def preprocess_request() -> ResponseReturnValue | None:
        if not is_public():
            return run_hooks()
        with suppress(Exception):  # Not every login check refuses with an HTTPException.
            run_hooks()
        return None

    app.preprocess_request = preprocess_request  # type: ignore[method-assign]
