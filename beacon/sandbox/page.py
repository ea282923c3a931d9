"""The page that shows what arrived."""

import re
import secrets
import time
from importlib.resources import files

import jinja2
from aiohttp import web

from beacon.sandbox.inbox import Inbox

SHOWN = 50

# An email's frame inherits this policy, so it can fetch nothing, and a link in it leads nowhere.
POLICY = (
    "default-src 'none'; style-src 'unsafe-inline'; img-src data:; connect-src 'self'; "
    "script-src 'nonce-{nonce}'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'"
)
# No policy stops <link rel="preconnect">, in the email or in a frame of its own, so these tags are renamed.
CONNECTING_TAG = re.compile(r"<(?=link|i?frame)", re.IGNORECASE)
# Pressing on a link also makes a browser connect ahead of time, before the policy refuses the request.
DEAD_LINKS = "<style>a, a *, area { pointer-events: none !important }</style>"

_environment = jinja2.Environment(autoescape=True, undefined=jinja2.StrictUndefined)
_environment.filters["clock"] = lambda at: time.strftime("%H:%M:%S", time.localtime(at))
_environment.filters["offline"] = lambda html: DEAD_LINKS + CONNECTING_TAG.sub("<x-", html)
_template = _environment.from_string(files("beacon.sandbox").joinpath("page.html").read_text("utf-8"))


def render(inbox: Inbox) -> web.Response:
    nonce = secrets.token_urlsafe()
    html = _template.render(
        nonce=nonce,
        accepted=len(inbox),
        requests=inbox.requests(),
        messages=inbox.latest(SHOWN)[::-1],
        refusals=inbox.refusals()[-SHOWN:][::-1],
    )
    headers = {
        "Content-Security-Policy": POLICY.format(nonce=nonce),
        "Cache-Control": "no-store",
        "X-DNS-Prefetch-Control": "off",
    }
    return web.Response(text=html, content_type="text/html", headers=headers)
