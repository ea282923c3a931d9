"""Send SMS, email and push if and only if your database transaction commits."""

from beacon.broadcast import BroadcastPreview, BroadcastProgress, BroadcastRequest
from beacon.catalog import NotificationType
from beacon.client import Beacon
from beacon.enums import Channel, Priority, Status
from beacon.errors import BeaconError, ConfigError, InvalidRequest, TemplateError
from beacon.message import Attachment, Message, Outcome, Verdict
from beacon.ports import (
    DedupStore,
    Marks,
    NotificationTypeRegistry,
    QueueBackend,
    TemplateResolver,
    UserBatchSource,
    UserPreferenceResolver,
)
from beacon.preference import NotificationPreference
from beacon.providers import NotificationProvider
from beacon.records import DeadLetter, DeliveryStatus, NotificationStatus, StatusChange
from beacon.request import NotificationRequest, NotificationResponse, Recipient
from beacon.suppression import Cause, Suppression
from beacon.templates import Content, Template

__all__ = [
    "Attachment",
    "Beacon",
    "BeaconError",
    "BroadcastPreview",
    "BroadcastProgress",
    "BroadcastRequest",
    "Cause",
    "Channel",
    "ConfigError",
    "Content",
    "DeadLetter",
    "DedupStore",
    "DeliveryStatus",
    "InvalidRequest",
    "Marks",
    "Message",
    "NotificationPreference",
    "NotificationProvider",
    "NotificationRequest",
    "NotificationResponse",
    "NotificationStatus",
    "NotificationType",
    "NotificationTypeRegistry",
    "Outcome",
    "Priority",
    "QueueBackend",
    "Recipient",
    "Status",
    "StatusChange",
    "Suppression",
    "Template",
    "TemplateError",
    "TemplateResolver",
    "UserBatchSource",
    "UserPreferenceResolver",
    "Verdict",
]
