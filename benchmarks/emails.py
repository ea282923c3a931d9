"""An email with 20 kB of HTML, and the check that each user got their own."""

import re
from collections.abc import Iterator, Mapping
from email import message_from_bytes
from functools import partial
from operator import itemgetter
from pathlib import Path
from typing import NamedTuple
from urllib.parse import parse_qsl

import click
import yaml
from msgspec import json

from beacon import Beacon, Channel
from benchmarks import workload
from benchmarks.sink import Sink

PUBLIC_URL = "https://shop.example.com"
_ROW = '<tr><td class="item" style="padding:8px;width:50%">Item {} — “new” this week</td></tr>\n'
_ARTICLE = "".join(map(_ROW.format, range(220)))
_SHORTENED = "the article"
_HTML = '<h1>Hello {name}</h1><table>{article}</table><a href="{link}">Unsubscribe</a>'


class _Email(NamedTuple):
    to: str
    subject: str
    text: str
    html: str
    unsubscribe: str


def provider(name: str, url: str) -> dict[str, str]:
    own = {"domain": "example.com"} if name == "mailgun" else {}
    return {"name": name, "api-key": "key", "from-email": "shop@example.com", "base-url": url, **own}


def write_template(folder: Path, type: str) -> None:
    html = _HTML.format(name="${name}", article=_ARTICLE, link="${unsubscribe_url}")
    email = {"subject": "News for ${name}", "text": workload.TEMPLATE, "html": html}
    (folder / "templates" / f"{type.lower()}.yaml").write_text(yaml.safe_dump({"email": email}))


def check(beacon: Beacon, sink: Sink, name: str, numbers: list[int] | range) -> None:
    """Fill in each request as the provider would. The article is compared once a request."""
    missing, signer = set(numbers), beacon.signer
    for body in sink.bodies(name):
        for email in {"sendgrid": _from_sendgrid, "mailgun": _from_mailgun}[name](body):
            number = int(email.to.removeprefix("user").removesuffix("@example.com"))
            values = workload.context(number)
            link = PUBLIC_URL + signer.unsubscribe_path(signer.address_hash(Channel.EMAIL, email.to))
            html = _HTML.format(name=values["name"], article=_SHORTENED, link=link)
            expected = f"News for {values['name']}", workload.expected(number)[1], html, f"<{link}>"
            if number not in missing or email[1:] != expected:
                raise click.ClickException(f"User {number} got a repeated or wrong email")
            missing.remove(number)
    if missing:
        raise click.ClickException(f"The sink missed {len(missing)} emails")


def _split(tag: str, text: str) -> list[str]:
    return re.split(tag, text.replace(_ARTICLE, _SHORTENED))


def _fill(values: Mapping[str, str], parts: list[str]) -> str:
    filled = parts.copy()
    filled[1::2] = [values[tag] for tag in parts[1::2]]
    return "".join(filled)


def _from_sendgrid(body: bytes) -> Iterator[_Email]:
    mail = json.decode(body)
    tags = "|".join(map(re.escape, mail["personalizations"][0].get("substitutions", ()))) or "(?!)"
    text, html = (_split(f"({tags})", part["value"]) for part in mail["content"])
    for own in mail["personalizations"]:
        fill, fields = partial(_fill, own.get("substitutions", {})), mail | own
        [to] = own["to"]
        yield _Email(
            to["email"], fields["subject"], fill(text), fill(html), fields["headers"]["List-Unsubscribe"]
        )


def _from_mailgun(body: bytes) -> Iterator[_Email]:
    if body.startswith(b"--"):
        head = b"Content-Type: multipart/form-data; boundary=%b\r\n\r\n" % body[2 : body.index(b"\r")]
        form = {
            part.get_param("name", header="Content-Disposition"): part.get_payload(decode=True).decode()
            for part in message_from_bytes(head + body).get_payload()
        }
        variables = json.decode(form["recipient-variables"])
    else:
        form = dict(parse_qsl(body.decode()))
        variables = {form["to"]: {}}
    fields = itemgetter("subject", "text", "html", "h:List-Unsubscribe")(form)
    parts = [_split(r"%recipient\.(\w+)%", field) for field in fields]
    for to in form["to"].split(","):
        yield _Email(to, *map(partial(_fill, variables[to]), parts))
