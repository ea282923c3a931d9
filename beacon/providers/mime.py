"""A message as the bytes of an email."""

import re
from email import policy
from email.header import Header
from email.message import EmailMessage
from email.utils import formataddr, formatdate

from beacon.message import Message
from beacon.providers.wire import safe_filename

# Headers are written as given. Left to itself, the library would decode a `=?utf-8?…?=` in a user's text,
# line breaks included, and would encode a long List-Unsubscribe link, which mail programs then ignore.
_ASCII = policy.SMTP.clone(cte_type="7bit", refold_source="none")
_UTF8 = _ASCII.clone(utf8=True)
_IS_PLAIN = re.compile(r"(?!.*=\?)[ -~]{0,900}").fullmatch
_IS_NAME = re.compile(r"[!-9;-~]+").fullmatch
_IS_ADDRESS = re.compile(r"[^\s<>,@]+@[^\s<>,@]+").fullmatch


def as_email(message: Message, name: str | None, sender: str, message_id: str, *, utf8: bool) -> bytes:
    """Raises ValueError for an address or a header's name that would break its line."""
    addresses = {"From": sender, "To": message.to, "Reply-To": message.reply_to}
    texts = {"Subject": message.subject, **(message.headers or {})}
    if not all(map(_IS_NAME, texts)) or not all(map(_IS_ADDRESS, filter(None, addresses.values()))):
        raise ValueError("malformed header")
    if name:
        addresses["From"] = formataddr((" ".join(name.split()), "")).removesuffix("<>") + f"<{sender}>"

    mail = EmailMessage(_UTF8 if utf8 else _ASCII)
    _set_body(mail, message)
    headers = addresses | {"Date": formatdate(usegmt=True), "Message-ID": f"<{message_id}>"}
    for header, value in (headers | {key: _encoded(key, text) for key, text in texts.items()}).items():
        if value:
            mail.set_raw(header, value)
    return mail.as_bytes()


def _encoded(header: str, text: str) -> str:
    line = " ".join(text.split())
    return line if _IS_PLAIN(line) else Header(line, "utf-8", header_name=header).encode()


def _set_body(mail: EmailMessage, message: Message) -> None:
    mail.set_content(message.text or message.html, subtype="plain" if message.text else "html")
    if message.text and message.html:
        mail.add_alternative(message.html, subtype="html")
    for each in message.attachments:
        kind, _, subtype = each.content_type.lower().partition("/")
        if kind in ("multipart", "message"):  # These may not be sent in base64.
            kind, subtype = "application", "octet-stream"
        mail.add_attachment(each.content, kind, subtype, filename=safe_filename(each.filename))
