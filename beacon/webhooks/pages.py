"""What a person sees behind an unsubscribe link. The pages hold fixed text only, and load nothing."""

from importlib.resources import files
from string import Template

from flask import Response

_PAGE = Template(files(__package__).joinpath("page.html").read_text(encoding="utf-8"))
_HEADERS = {
    "Cache-Control": "no-store",
    "Content-Security-Policy": "default-src 'none'; style-src 'unsafe-inline'; img-src data:; frame-ancestors 'none'",
    "Referrer-Policy": "no-referrer",
    "X-Robots-Tag": "noindex",
}
_STILL_SENT = "Messages about your account, such as receipts and login codes, will still arrive."


def question() -> Response:
    text = f"We will stop sending promotions and news to this address. {_STILL_SENT}"
    return _page(200, "Unsubscribe?", text, button="Unsubscribe")


def unsubscribed() -> Response:
    return _page(
        200, "You are unsubscribed", f"This address will get no more promotions or news. {_STILL_SENT}"
    )


def bad_link() -> Response:
    return _page(403, "This link doesn't work", "Part of it may be missing. Open it again from the email.")


def try_again() -> Response:
    return _page(
        503, "Something went wrong", "Nothing was changed. Try again in a minute.", button="Unsubscribe"
    )


def _page(status: int, title: str, text: str, *, button: str = "") -> Response:
    # With no action, the form posts to the URL that the browser knows, whatever a proxy made of it.
    form = f'<form method="post"><button name="List-Unsubscribe" value="One-Click">{button}</button></form>'
    return Response(
        _PAGE.substitute(title=title, text=text, form=form if button else ""), status, _HEADERS, "text/html"
    )
