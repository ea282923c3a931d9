"""Send SMS, email and push if and only if your database transaction commits."""

from importlib import import_module
from typing import TYPE_CHECKING

# Each name is imported on first use, so a process loads only what it needs. Type checkers read the other list.
_NAMES = {
    "broadcast": ["BroadcastPreview", "BroadcastProgress", "BroadcastRequest"],
    "catalog": ["NotificationType"],
    "client": ["Beacon"],
    "enums": ["Channel", "Priority", "Status"],
    "errors": ["BeaconError", "ConfigError", "InvalidRequest", "TemplateError"],
    "message": ["Attachment", "Message", "Outcome", "Verdict"],
    "ports": [
        "DedupStore",
        "Marks",
        "NotificationTypeRegistry",
        "QueueBackend",
        "TemplateResolver",
        "UserBatchSource",
        "UserPreferenceResolver",
    ],
    "preference": ["NotificationPreference"],
    "providers": ["NotificationProvider"],
    "records": ["DeadLetter", "DeliveryStatus", "NotificationStatus", "StatusChange"],
    "request": ["NotificationRequest", "NotificationResponse", "Recipient"],
    "suppression": ["Cause", "Suppression"],
    "templates": ["Content", "Template"],
}
_MODULES = {name: module for module, names in _NAMES.items() for name in names}

if TYPE_CHECKING:
    from beacon.broadcast import BroadcastPreview as BroadcastPreview
    from beacon.broadcast import BroadcastProgress as BroadcastProgress
    from beacon.broadcast import BroadcastRequest as BroadcastRequest
    from beacon.catalog import NotificationType as NotificationType
    from beacon.client import Beacon as Beacon
    from beacon.enums import Channel as Channel
    from beacon.enums import Priority as Priority
    from beacon.enums import Status as Status
    from beacon.errors import BeaconError as BeaconError
    from beacon.errors import ConfigError as ConfigError
    from beacon.errors import InvalidRequest as InvalidRequest
    from beacon.errors import TemplateError as TemplateError
    from beacon.message import Attachment as Attachment
    from beacon.message import Message as Message
    from beacon.message import Outcome as Outcome
    from beacon.message import Verdict as Verdict
    from beacon.ports import DedupStore as DedupStore
    from beacon.ports import Marks as Marks
    from beacon.ports import NotificationTypeRegistry as NotificationTypeRegistry
    from beacon.ports import QueueBackend as QueueBackend
    from beacon.ports import TemplateResolver as TemplateResolver
    from beacon.ports import UserBatchSource as UserBatchSource
    from beacon.ports import UserPreferenceResolver as UserPreferenceResolver
    from beacon.preference import NotificationPreference as NotificationPreference
    from beacon.providers import NotificationProvider as NotificationProvider
    from beacon.records import DeadLetter as DeadLetter
    from beacon.records import DeliveryStatus as DeliveryStatus
    from beacon.records import NotificationStatus as NotificationStatus
    from beacon.records import StatusChange as StatusChange
    from beacon.request import NotificationRequest as NotificationRequest
    from beacon.request import NotificationResponse as NotificationResponse
    from beacon.request import Recipient as Recipient
    from beacon.suppression import Cause as Cause
    from beacon.suppression import Suppression as Suppression
    from beacon.templates import Content as Content
    from beacon.templates import Template as Template
else:
    __all__ = sorted(_MODULES)

    def __getattr__(name):
        if name not in _MODULES:
            raise AttributeError(f"module 'beacon' has no attribute {name!r}")
        value = globals()[name] = getattr(import_module(f"beacon.{_MODULES[name]}"), name)
        return value

    def __dir__():
        return sorted({*globals(), *_MODULES})
