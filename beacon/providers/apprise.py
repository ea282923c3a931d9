"""Chat through Apprise. The address is an Apprise URL, which a user may have written."""

import logging
import re
import sys
from contextvars import ContextVar
from typing import Annotated

from pydantic import StringConstraints

from beacon.enums import Channel
from beacon.errors import ConfigError
from beacon.message import Message, Outcome, Verdict
from beacon.providers.base import BlockingOptions, BlockingProvider
from beacon.providers.blocking import verdict_on

# Others name a local file (template), or turn off the checks of certificates (verify) and time (rto).
_URL_KEYS = frozenset({"to", "mode", "thread", "topic", "botname", "silent", "preview"})
# How mentions and disguised links begin: @everyone, @ada, <!channel>, <@U1>, <https://…|text>, [text](…).
_MARKUP = re.compile(r"@(?=everyone|here\b|channel\b)|(?<![\w/])@|<(?=[!@#]|\w+:)|\](?=\()", re.IGNORECASE)
_STATUS = re.compile(r"error=([1-5]\d\d)\b")
_LOGGERS = (
    "apprise",
    "urllib3.connection",
    "urllib3.connectionpool",
    "urllib3.poolmanager",
    "urllib3.response",
)

_failures: ContextVar[list[Outcome] | None] = ContextVar("failures", default=None)

_Word = Annotated[str, StringConstraints(to_lower=True, pattern=r"^[\w:+-]+$")]


class AppriseOptions(BlockingOptions):
    schemes: frozenset[_Word] = frozenset({"slack", "discord", "tgram"})
    """By default, services whose host no URL can change."""
    url_keys: frozenset[_Word] = frozenset()
    """Further keys that a URL's query may hold."""


class Apprise(BlockingProvider):
    name = "apprise"
    channel = Channel.CHAT
    options_type = AppriseOptions

    def __init__(self, options: AppriseOptions) -> None:
        try:
            import apprise
        except ImportError:
            raise ConfigError("name: apprise needs Beacon's extra `chat`: install it with [chat]") from None
        self._options = options
        self._asset = apprise.AppriseAsset(http_redirects=False, image_url_mask="", image_url_logo="")
        for name in _LOGGERS:
            logging.getLogger(name).addFilter(_intercept)
        if not logging.getLogger("apprise").isEnabledFor(logging.WARNING):
            logging.getLogger("apprise").setLevel(logging.WARNING)

    def send(self, message: Message) -> Outcome:
        if problem := self._problem_with(message.to):
            return Outcome(Verdict.REJECTED, f"apprise: {problem}")
        failures: list[Outcome] = []
        token = _failures.set(failures)
        try:
            return self._notify(message, failures)
        finally:
            _failures.reset(token)

    def _problem_with(self, url: str) -> str | None:
        if url.partition("://")[0].lower() not in self._options.schemes:
            return "the URL's service is not listed in `schemes`"
        pairs = filter(None, re.split(r"[&;?]", url.partition("?")[2]))
        if not {pair.partition("=")[0].lower() for pair in pairs} <= _URL_KEYS | self._options.url_keys:
            return "the URL's query has a key that is not listed in `url-keys`"
        return None

    def _notify(self, message: Message, failures: list[Outcome]) -> Outcome:
        import apprise

        service = apprise.Apprise.instantiate(message.to, asset=self._asset)
        if service is None:
            return Outcome(Verdict.REJECTED, "apprise: the URL is not valid for its service")
        service.socket_connect_timeout = self._options.timeout * 0.3
        service.socket_read_timeout = self._options.timeout * 0.6
        text, title = as_plain(message.text), as_plain(message.subject)
        if service.notify(body=text, title=title, body_format=apprise.NotifyFormat.TEXT):
            return Outcome(Verdict.SENT)
        return failures[-1] if failures else Outcome(Verdict.UNKNOWN, "apprise: failed, with no cause given")


def as_plain(text: str) -> str:
    """Chat services share no escape, so an invisible character breaks their markup."""
    return _MARKUP.sub("\\g<0>\N{WORD JOINER}", text)


def _intercept(record: logging.LogRecord) -> bool:
    """Drops what is logged during a send, as it quotes the URL and the text.

    Apprise returns only whether it succeeded, so its warnings are also the one source of the cause.
    """
    failures = _failures.get()
    if failures is None:
        return True
    if record.name == "apprise" and record.levelno >= logging.WARNING:
        if isinstance(error := sys.exception(), OSError):
            failures.append(Outcome(verdict_on(error), f"apprise: no answer ({type(error).__name__})"))
        elif statuses := _STATUS.findall(record.getMessage()):
            failures.append(_refusal(int(statuses[-1])))
    return False


def _refusal(status: int) -> Outcome:
    """Each URL has credentials and a quota of its own, so no answer is about our account."""
    if status in (408, 429, 503):
        return Outcome(Verdict.TRANSIENT, f"apprise {status}: try again later")
    if status >= 500:
        return Outcome(Verdict.UNKNOWN, f"apprise {status}: server error")
    return Outcome(Verdict.REJECTED, f"apprise {status}: refused")
