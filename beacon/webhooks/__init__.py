"""The paths that providers, mail clients and apps call. A signature guards each, in place of a login."""

from beacon.webhooks.exemption import exempt
from beacon.webhooks.routes import MAX_BODY, blueprint

__all__ = ["MAX_BODY", "blueprint", "exempt"]
