"""Pages and redirects. The Jinja environment is Beacon's own, so no setting of the host's reaches it."""

from datetime import UTC, datetime
from typing import Any
from urllib.parse import quote

from flask import Response, request, url_for
from jinja2 import Environment, PackageLoader, StrictUndefined

from beacon.admin import count_text
from beacon.admin.dashboard.protection import FIELD, form_token

PAGE = 50
"""The most rows in a list."""

# A redirect names one of these, so that a link can't put words of its own on a page.
_NOTICES = {
    "replayed": "Replayed {letters}.",
    "discarded": "Discarded {letters}.",
    "paused": "Paused. What workers have already taken still goes; the rest waits.",
    "resumed": "Resumed.",
    "cancelled": "Cancelled whatever had not gone yet.",
}
_UNITS = (("d", 86400), ("h", 3600), ("min", 60))


def page(name: str, status: int = 200, /, **values: object) -> Response:
    notice = _NOTICES.get(request.args.get("done", ""), "")
    letters = _counted(request.args.get("count", 0, type=int), "dead letter")
    template = _environment.get_template(f"{name}.html")
    text = template.render({"page": name, "notice": notice.format(letters=letters), **values})
    return Response(text, status, mimetype="text/html")


def done(notice: str, endpoint: str, **query: Any) -> Response:
    """Redirect after a form, so that reloading repeats nothing."""
    return Response(status=303, headers={"Location": url_for(endpoint, done=notice, **query)})


def _counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def _duration(seconds: float) -> str:
    unit, size = next((each for each in _UNITS if seconds >= 2 * each[1]), ("s", 1))
    return f"{int(seconds // size):,} {unit}"


def _utc(moment: datetime, form: str = "%Y-%m-%d %H:%M:%S UTC") -> str:
    return moment.astimezone(UTC).strftime(form)


_environment = Environment(
    loader=PackageLoader(__package__),
    autoescape=True,
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)
_environment.globals.update(url_for=url_for, limit=PAGE, form_token=form_token, token_field=FIELD)
_environment.filters.update(
    counted=_counted, bounded=count_text, duration=_duration, number="{:,}".format, quote=quote, utc=_utc
)
