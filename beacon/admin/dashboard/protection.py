"""What keeps other sites from using the dashboard: its headers, and its forms' tokens."""

import re
import secrets

from flask import Blueprint, Response, abort, g, request, url_for

POLICY = (
    "default-src 'none'; style-src 'self'; img-src data:; form-action 'self'; "
    "base-uri 'none'; frame-ancestors 'none'"
)
# A frame made from `srcdoc` inherits its page's policy, and emails are styled inline.
PREVIEW_POLICY = POLICY.replace("style-src 'self'", "style-src 'self' 'unsafe-inline'")
FIELD = "beacon_csrf"
MAX_FORM = 1_000_000

_HEADERS = {
    "Cache-Control": "no-store",
    "Content-Security-Policy": POLICY,
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
    "X-Robots-Tag": "noindex",
}


def protect(blueprint: Blueprint) -> None:
    """A form must repeat the random value of a cookie, so no session or secret key is needed."""
    blueprint.before_request(_check_form)
    blueprint.after_request(_finish)


def form_token() -> str:
    token: str = _cookie() or g.setdefault(FIELD, secrets.token_hex(32))
    return token


def _cookie() -> str | None:
    value = request.cookies.get(FIELD, "")
    return value if re.fullmatch("[0-9a-f]{64}", value) else None


def _check_form() -> None:
    if request.method != "POST":
        return
    request.max_content_length = MAX_FORM
    # A sibling subdomain, or another port, can plant a cookie. It can't forge this header.
    ours = request.headers.get("Sec-Fetch-Site", "same-origin") == "same-origin"
    token = _cookie()
    if not (ours and token and secrets.compare_digest(token.encode(), request.form.get(FIELD, "").encode())):
        abort(403, "This form is out of date, or came from another site. Reload its page and try again.")


def _finish(response: Response) -> Response:
    for name, value in _HEADERS.items():
        response.headers.setdefault(name, value)
    if token := g.pop(FIELD, None):
        path = url_for(".overview")
        response.set_cookie(FIELD, token, path=path, secure=request.is_secure, httponly=True, samesite="Lax")
    return response
