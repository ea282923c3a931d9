"""Email through any SMTP server."""

from typing import Annotated, Literal, Self

from pydantic import Field, SecretStr, model_validator

from beacon.enums import Channel
from beacon.message import Message, Outcome, Verdict
from beacon.per_process import PerProcess
from beacon.providers.base import BlockingOptions, BlockingProvider, EmailOptions
from beacon.providers.transport import raised


class SmtpOptions(BlockingOptions, EmailOptions):
    host: Annotated[str, Field(pattern=r"^[A-Za-z0-9_.:-]+$")]
    port: Annotated[int, Field(ge=1, le=65535)] | None = None
    """By default, the usual one for `security`."""
    security: Literal["starttls", "tls", "none"] = "starttls"
    username: Annotated[str, Field(pattern=r"^[ -~]+$")] | None = None
    password: SecretStr | None = None

    @model_validator(mode="after")
    def _can_log_in(self) -> Self:
        if (self.username is None) != (self.password is None):
            raise ValueError("username and password go together")
        if self.password and not self.password.get_secret_value().isascii():
            raise ValueError("password must be ASCII")
        return self


class Smtp(BlockingProvider):
    name = "smtp"
    channel = Channel.EMAIL
    options_type = SmtpOptions

    def __init__(self, options: SmtpOptions) -> None:
        from beacon.providers.smtp_client import SmtpClient

        self._options = options
        self._client = PerProcess(lambda: SmtpClient(options))

    def send(self, message: Message) -> Outcome:
        from beacon.providers.mime import as_email

        name, sender = self._options.sender_of(message)
        domain = sender.rpartition("@")[2]
        message_id = f"{message.id}@{domain}"
        utf8 = not f"{sender}{message.to}{message.reply_to}".isascii()
        try:
            mail = as_email(message, name, sender, message_id, utf8=utf8)
        except ValueError as error:
            return raised(Verdict.REJECTED, self.name, "building the email", error)
        outcome = self._client.get().send(sender, message.to, mail, utf8=utf8)
        if outcome.verdict is Verdict.SENT:
            outcome.message_id = message_id
        return outcome
