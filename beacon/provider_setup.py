"""Open a provider as the settings describe it."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from beacon.config_file import require_set
from beacon.enums import Channel
from beacon.errors import ConfigError
from beacon.providers import Provider, open_provider
from beacon.settings import Settings
from beacon.signing import PREFIX


def open_configured(settings: Settings, folder: Path, channel: Channel, role: str) -> Provider:
    values = settings.providers[channel].by_role()[role]
    return open_values(settings, folder, channel, values, f"providers.{channel}.{role}")


def open_values(
    settings: Settings, folder: Path, channel: Channel, values: Mapping[str, Any], at: str
) -> Provider:
    require_set(values)
    provider = open_provider(
        {"timeout": f"{min(10, settings.lease / 3):.3f}s", **values},
        channel,
        at=at,
        folder=folder,
        webhook_url=lambda name: settings.public_url and f"{settings.public_url}{PREFIX}/webhooks/{name}",
    )
    if provider.options.timeout >= settings.lease / 2:
        raise ConfigError(f"{at}.timeout: keep it under half of the lease, which is {settings.lease:g}s")
    return provider


def open_named(settings: Settings, folder: Path, name: str) -> Provider | None:
    """Opens no other built-in provider, so a web process needs the credentials of this one alone."""
    for channel, providers in settings.providers.items():
        for role, values in providers.by_role().items():
            if values["name"] == name or not isinstance(values["name"], str) or ":" in values["name"]:
                provider = open_configured(settings, folder, channel, role)
                if provider.name == name:
                    return provider
    return None
