"""Test an application's notifications with no provider, broker or worker."""

from beacon.testing.conformance import DedupStoreConformance, QueueBackendConformance
from beacon.testing.full import FullKit
from beacon.testing.kit import Kit
from beacon.testing.light import LightKit, NeedsFullKit
from beacon.testing.providers import Sent

__all__ = [
    "DedupStoreConformance",
    "FullKit",
    "Kit",
    "LightKit",
    "NeedsFullKit",
    "QueueBackendConformance",
    "Sent",
]
