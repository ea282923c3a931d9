"""Where matches go. Each notifier is a provider of the channel `notifier`, and its name is the address."""

from pathlib import Path

from beacon.enums import Channel
from beacon.errors import ConfigError
from beacon.provider_setup import open_values
from beacon.providers import Provider
from beacon.settings import Settings
from beacon.watch.notifiers.file_log import FileLog
from beacon.watch.notifiers.redis_stream import RedisStream
from beacon.watch.notifiers.webhook import Webhook

_KINDS = {kind.name: kind for kind in (FileLog, RedisStream, Webhook)}


def open_notifiers(settings: Settings, folder: Path) -> list[Provider]:
    """The file log, which serves every name that has no notifier of its own, then the configured ones."""
    default = {"name": FileLog.name, "path": settings.watch.notify_output_file}
    notifiers = []
    for name, given in ({FileLog.name: default} | settings.watch.notifiers).items():
        at, kind = f"watch.notifiers.{name}", given.get("name")
        values = {"name": _KINDS.get(kind, kind) if isinstance(kind, str) else kind}
        if isinstance(values["name"], str) and ":" not in values["name"]:
            raise ConfigError(
                f"{at}.name: unknown notifier {kind!r}; use {', '.join(_KINDS)} or module:object"
            )
        values = given | values
        if kind in (FileLog.name, RedisStream.name):
            values.setdefault("max-in-flight", 1000)
        if kind == FileLog.name and isinstance(values.get("path"), str):
            values["path"] = folder / str(values["path"])
        notifier = open_values(settings, folder, Channel.NOTIFIER, values, at)
        notifier.name = name
        notifiers.append(notifier)
    return notifiers
