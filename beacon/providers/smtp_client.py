"""The conversation with an SMTP server, and what its answers mean."""

import re
import smtplib
import ssl
from collections import deque
from contextlib import suppress
from time import monotonic
from typing import TYPE_CHECKING

from beacon.message import Outcome, Verdict

if TYPE_CHECKING:
    from beacon.providers.smtp import SmtpOptions

_PORTS = {"starttls": 587, "tls": 465, "none": 25}
_MAX_IDLE = 30.0  # Firewalls forget a quiet connection without a word.
# The transport calls an overrun doubtful, so this client, which knows how far it got, gives up first.
_SHARE_OF_TIMEOUT = 0.9

_STATUS = re.compile(rb"[45]\.\d{1,3}\.\d{1,3}\b")
_NO_SUCH_MAILBOX = {"5.1.1", "5.1.6", "5.1.10"}
_BAD_SENDER = {"5.1.7", "5.1.8"}


def classify(step: str, code: int, text: bytes) -> Outcome:
    """A refusal at a step of the conversation. Only its numbers are kept: its words quote addresses."""
    status = found[0].decode() if (found := _STATUS.match(text)) else ""
    if 400 <= code < 500:
        verdict, phrase = Verdict.TRANSIENT, "try again later"
    elif not 500 <= code < 600:
        verdict, phrase = Verdict.UNKNOWN if step == "DATA" else Verdict.TRANSIENT, "unreadable answer"
    elif code in (530, 534, 535, 538):
        verdict, phrase = Verdict.ACCOUNT, "not authorised"
    elif step == "DATA" or code == 552:
        verdict, phrase = Verdict.REJECTED, "message refused"
    # Many servers keep their complaint about the sender until the recipient is named.
    elif step != "RCPT" or status in _BAD_SENDER or re.search(rb"(?i)\bsender\b(?![^\s<>]*@)", text):
        verdict, phrase = Verdict.ACCOUNT, "sender refused"
    elif status in _NO_SUCH_MAILBOX:
        verdict, phrase = Verdict.BAD_ADDRESS, "no such mailbox"
    elif status.startswith("5.7."):
        verdict, phrase = Verdict.NO_ROUTE, "refused by the server's policy"
    else:
        verdict, phrase = Verdict.REJECTED, "recipient refused"
    return Outcome(verdict, f"smtp {code} {status}".rstrip() + f": {phrase}")


class _Line:
    """One connection, with the deadline and the progress of the message on it."""

    def __init__(self) -> None:
        self.smtp: smtplib.SMTP | None = None
        self.step = ""
        self.deadline = 0.0

    def time_left(self) -> float:
        if (left := self.deadline - monotonic()) <= 0:
            raise TimeoutError
        return left

    def begin(self, step: str) -> smtplib.SMTP:
        assert self.smtp and self.smtp.sock
        self.smtp.sock.settimeout(self.time_left())
        self.step = step
        return self.smtp

    def close(self) -> None:
        if self.smtp:
            self.smtp.close()
        self.smtp = None


class SmtpClient:
    """Keeps its connections open between messages. Safe to use from several threads."""

    def __init__(self, options: "SmtpOptions") -> None:
        self._options = options
        self._tls = ssl.create_default_context()
        self._idle: deque[_Line] = deque()

    def send(self, sender: str, to: str, mail: bytes, *, utf8: bool) -> Outcome:
        line = self._take()
        line.deadline = monotonic() + self._options.timeout * _SHARE_OF_TIMEOUT
        reused = line.smtp is not None
        outcome = self._attempt(line, sender, to, mail, utf8)
        # A server may have hung up meanwhile, or limit the messages on one connection.
        if reused and line.step == "MAIL" and outcome.verdict is Verdict.TRANSIENT:
            outcome = self._attempt(line, sender, to, mail, utf8)
        if line.smtp:
            self._idle.append(line)
        return outcome

    def _take(self) -> _Line:
        with suppress(IndexError):
            while (line := self._idle.pop()).deadline + _MAX_IDLE < monotonic():
                line.close()
            return line
        return _Line()

    def _attempt(self, line: _Line, sender: str, to: str, mail: bytes, utf8: bool) -> Outcome:
        try:
            if line.smtp is None:
                self._connect(line)
            smtp = line.begin("MAIL")
            if utf8 and not smtp.has_extn("smtputf8"):
                return Outcome(Verdict.NO_ROUTE, "smtp: the server takes only ASCII addresses")
            _expect(smtp.mail(sender, ["SMTPUTF8"] if utf8 else []))
            _expect(line.begin("RCPT").rcpt(to))
            _expect(line.begin("DATA").data(mail))
            return Outcome(Verdict.SENT)
        except OSError as error:  # smtplib's and ssl's errors among them
            line.close()
            return _failure(line.step, error)

    def _connect(self, line: _Line) -> None:
        options = self._options
        line.step = "connecting"
        host, port = options.host, options.port or _PORTS[options.security]
        # Without a name of ours, smtplib looks this machine's up for every connection.
        name = options.from_email.rpartition("@")[2].encode("idna").decode()
        if options.security == "tls":
            line.smtp = smtplib.SMTP_SSL(host, port, name, timeout=line.time_left(), context=self._tls)
        else:
            line.smtp = smtplib.SMTP(host, port, name, timeout=line.time_left())
        if options.security == "starttls":
            line.begin("STARTTLS").starttls(context=self._tls)
        line.begin("EHLO").ehlo_or_helo_if_needed()
        if options.username and options.password:
            line.begin("AUTH").login(options.username, options.password.get_secret_value().rstrip("\r\n"))


def _expect(answer: tuple[int, bytes]) -> None:
    if not 250 <= answer[0] <= 252:
        raise smtplib.SMTPResponseException(*answer)


def _failure(step: str, error: OSError) -> Outcome:
    if isinstance(error, smtplib.SMTPResponseException):
        text = error.smtp_error
        return classify(step, error.smtp_code, text if isinstance(text, bytes) else b"")
    if type(error) in (smtplib.SMTPNotSupportedError, smtplib.SMTPException):
        return Outcome(Verdict.ACCOUNT, f"smtp: the server offers no {step} that Beacon can use")
    cause = type(error.__context__ if isinstance(error.__context__, TimeoutError) else error).__name__
    if step == "DATA":
        return Outcome(Verdict.UNKNOWN, f"smtp: no answer ({cause})")
    return Outcome(Verdict.TRANSIENT, f"smtp: {step} failed ({cause})")
