"""Email through SendGrid's v3 Mail Send API."""

from typing import Annotated

from msgspec import Raw
from msgspec.json import encode
from pydantic import Field, SecretStr

from beacon.enums import Channel
from beacon.message import Message, Outcome, Verdict
from beacon.providers.base import Credential, HttpProvider, HttpRequest, HttpResponse, ProviderOptions
from beacon.providers.wire import refusal

_MEANINGS = {
    401: (Verdict.ACCOUNT, "wrong key or no credit"),
    403: (Verdict.ACCOUNT, "sender not verified or account blocked"),
}


class SendGridOptions(ProviderOptions):
    api_key: Credential
    from_email: Annotated[str, Field(pattern=r"^[^@\s<>]+@[^@\s<>]+$")]
    from_name: str | None = None
    webhook_key: SecretStr | None = None


class SendGrid(HttpProvider):
    name = "sendgrid"
    channel = Channel.EMAIL
    options_type = SendGridOptions

    def __init__(self, options: SendGridOptions, webhook_url: str | None) -> None:
        super().__init__(options, webhook_url)
        self._url = f"{options.base_url or 'https://api.sendgrid.com'}/v3/mail/send"
        self._headers = {
            "Authorization": f"Bearer {options.api_key.get_secret_value()}",
            "Content-Type": "application/json",
        }
        name = {"name": options.from_name} if options.from_name else {}
        self._sender = Raw(encode({"email": options.from_email, **name}))

    def build(self, message: Message) -> HttpRequest:
        # SendGrid refuses an empty part, and wants plain text ahead of HTML.
        content = [{"type": "text/plain", "value": message.text}] if message.text else []
        if message.html:
            content.append({"type": "text/html", "value": message.html})
        mail = {
            "personalizations": [{"to": [{"email": message.to}], "custom_args": {"beacon_id": message.id}}],
            "from": self._sender,
            "subject": message.subject,
            "content": content,
        }
        return HttpRequest(self._url, self._headers, encode(mail))

    def classify(self, response: HttpResponse) -> Outcome:
        if response.status == 202:
            return Outcome(Verdict.SENT, "", response.headers.get("X-Message-Id"))
        return refusal(self.name, response, meaning=_MEANINGS.get(response.status))
