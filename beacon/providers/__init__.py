"""Finds the provider that a group of settings names, and opens it."""

import inspect
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

from beacon.enums import Channel
from beacon.errors import ConfigError
from beacon.options import unknown_key
from beacon.providers.apprise import Apprise
from beacon.providers.base import (
    BlockingOptions,
    BlockingProvider,
    HttpProvider,
    NotificationProvider,
    ProviderOptions,
    Transport,
)
from beacon.providers.blocking import BlockingTransport
from beacon.providers.bulk import BulkProvider
from beacon.providers.console import Console
from beacon.providers.firebase import Firebase
from beacon.providers.mailgun import Mailgun
from beacon.providers.sendgrid import SendGrid
from beacon.providers.smtp import Smtp
from beacon.providers.termii import Termii
from beacon.providers.twilio import Twilio

__all__ = ["BUILT_IN", "NotificationProvider", "Provider", "check_keys", "open_provider"]

BUILT_IN: dict[str, type] = {
    kind.name: kind for kind in (Apprise, Console, Firebase, Mailgun, SendGrid, Smtp, Termii, Twilio)
}


@dataclass
class Provider:
    """A provider with its settings, ready to send on one channel."""

    name: str
    channel: Channel
    options: ProviderOptions
    protocol: HttpProvider | NotificationProvider = field(repr=False)

    @cached_property
    def transport(self) -> Transport:
        if isinstance(self.protocol, HttpProvider):
            from beacon.providers.engine import HttpTransport

            return HttpTransport(self.protocol, self.options)
        if isinstance(self.protocol, BulkProvider):
            return self.protocol
        return BlockingTransport(self.protocol, self.options)


def check_keys(values: Mapping[str, Any], channel: Channel, at: str) -> None:
    """Check the provider's name and its keys, but no other value: a sending process has no credentials.

    A host's provider is not imported here, so its keys wait until it is opened.
    """
    name = values.get("name")
    if name is None:
        raise ConfigError(f"{at}.name: this key is required")
    if not isinstance(name, str) or ":" in name:
        return
    if name not in BUILT_IN:
        choices = ", ".join(key for key, kind in BUILT_IN.items() if _serves(kind, channel))
        raise ConfigError(f"{at}.name: unknown provider {name!r}; use {choices}, or module:object")
    _check_channel(BUILT_IN[name], name, channel, at)
    _check_known(values, _options_type(BUILT_IN[name]).keys(), at)


def open_provider(
    values: Mapping[str, Any],
    channel: Channel,
    *,
    at: str,
    folder: Path,
    webhook_url: Callable[[str], str | None],
) -> Provider:
    """Build the provider set under the key `at`. `webhook_url` gives a named provider's URL for receipts."""
    check_keys(values, channel, at)
    found, name = _find(values["name"], folder, at)
    _check_channel(found, name, channel, at)
    options_type = _options_type(found)
    known = options_type.keys()
    extra = {key: value for key, value in values.items() if _dashed(key) not in known}
    takes_extra = isinstance(found, type) and not _has_options(found)
    if not takes_extra:
        _check_known(extra, known, at)
    own = {key: value for key, value in values.items() if key not in extra}
    options = options_type.read(own | {"name": name}, folder=folder, at=at)

    if takes_extra:
        keywords = {str(key).replace("-", "_"): value for key, value in extra.items()}
        found = _construct(found, at, **keywords)
        name = _own_name(found) or name
        options = options.model_copy(update={"name": name})
    elif isinstance(found, type) and issubclass(found, BlockingProvider):
        found = _construct(found, at, options)
    elif isinstance(found, type):
        found = _construct(found, at, options, webhook_url(name))
    if not isinstance(found, HttpProvider) and inspect.iscoroutinefunction(found.send):
        raise ConfigError(f"{at}.name: {name}.send must be a plain function, not an async one")
    return Provider(name, channel, options, found)


def _find(given: Any, folder: Path, at: str) -> tuple[Any, str]:
    if isinstance(given, str) and given in BUILT_IN:
        found, name = BUILT_IN[given], given
    elif isinstance(given, str):
        from beacon.loading import load_object

        found = load_object(given, folder=folder, at=f"{at}.name")
        name = given.rpartition(":")[2]
    else:
        found, name = given, getattr(given, "__name__", type(given).__name__)
    if _speaks_http(found):
        if not _own_name(found):
            raise ConfigError(f"{at}.name: the HttpProvider {name} needs a name attribute")
    elif not callable(getattr(found, "send", None)):
        raise ConfigError(f"{at}.name: {name} is not a provider: it has no send(message) method")
    return found, _own_name(found) or name


def _construct(kind: type, at: str, /, *arguments: Any, **keywords: Any) -> Any:
    try:
        inspect.signature(kind).bind(*arguments, **keywords)
    except TypeError as error:
        raise ConfigError(f"{at}: the keys don't fit {kind.__name__}: {error}") from None
    try:
        return kind(*arguments, **keywords)
    except ConfigError as error:
        raise ConfigError(f"{at}.{error}") from None
    except Exception as error:
        # Its text may quote a credential.
        raise ConfigError(f"{at}: {kind.__name__}() raised {type(error).__name__}") from None


def _own_name(found: object) -> str | None:
    name = getattr(found, "name", None)
    return name if isinstance(name, str) else None


def _speaks_http(found: object) -> bool:
    return issubclass(found if isinstance(found, type) else type(found), HttpProvider)


def _has_options(found: object) -> bool:
    return _speaks_http(found) or (isinstance(found, type) and issubclass(found, BlockingProvider))


def _options_type(found: Any) -> type[ProviderOptions]:
    if not _has_options(found):
        return BlockingOptions
    return found.options_type if isinstance(found, type) else ProviderOptions  # type: ignore[attr-defined]


def _serves(found: object, channel: Channel) -> bool:
    return not _has_options(found) or getattr(found, "channel", channel) == channel


def _check_channel(found: Any, name: str, channel: Channel, at: str) -> None:
    if not _serves(found, channel):
        raise ConfigError(f"{at}.name: {name} sends {found.channel}, not {channel}")


def _check_known(values: Mapping[str, Any], known: set[str], at: str) -> None:
    problems = [
        f"{at}.{key}: {unknown_key(_dashed(key), known)}" for key in values if _dashed(key) not in known
    ]
    if problems:
        raise ConfigError("; ".join(problems))


def _dashed(key: object) -> str:
    return str(key).replace("_", "-")
