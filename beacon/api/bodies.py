"""Requests as JSON."""

from datetime import datetime
from decimal import Decimal, InvalidOperation
from typing import Annotated, Any, TypeVar

from msgspec import Meta, Struct, json, structs

from beacon.errors import InvalidRequest
from beacon.message import Attachment
from beacon.request import NotificationRequest, Recipient

MAX_NOTIFICATIONS = 1000

_Body = TypeVar("_Body")


class _To(Struct, forbid_unknown_fields=True):
    phone: str | None = None
    email: str | None = None
    push_tokens: tuple[str, ...] = ()
    chat: str | None = None
    locale: str | None = None
    timezone: str | None = None


class _Attachment(Struct, forbid_unknown_fields=True):
    filename: str
    content: bytes
    content_type: str = "application/octet-stream"


class One(Struct, forbid_unknown_fields=True):
    idempotency_key: str
    type: str
    user_id: str | int | None = None
    to: _To | None = None
    context: dict[str, Any] | None = None
    priority: str | None = None
    channels: list[str] | None = None
    scheduled_at: datetime | None = None
    expires_at: datetime | None = None
    reply_to: str | None = None
    attachments: tuple[_Attachment, ...] = ()
    data: dict[str, str] | None = None

    def request(self) -> NotificationRequest:
        fields = structs.asdict(self)
        fields["context"] = self.context or {}
        fields["to"] = self.to and Recipient(**structs.asdict(self.to))
        fields["attachments"] = [Attachment(**structs.asdict(each)) for each in self.attachments]
        return NotificationRequest(**fields)


class Many(Struct, forbid_unknown_fields=True):
    notifications: Annotated[list[One], Meta(max_length=MAX_NOTIFICATIONS)]


def decode(body: bytes, kind: type[_Body]) -> _Body:
    try:
        return json.Decoder(kind, float_hook=Decimal).decode(body)
    except RecursionError:
        raise InvalidRequest("the body is nested too deep") from None
    except InvalidOperation:
        raise InvalidRequest("a number's exponent is too large") from None
    except ValueError as error:
        raise InvalidRequest(str(error)) from None
