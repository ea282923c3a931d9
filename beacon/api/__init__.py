"""The HTTP API, for services that can't call Beacon from Python."""

from beacon.api.routes import blueprint

__all__ = ["blueprint"]
