"""Every setting, with its default."""

import re
from datetime import time
from pathlib import Path
from typing import Annotated, Any, Literal, Self
from zoneinfo import ZoneInfo

from pydantic import AfterValidator, BeforeValidator, Field, PositiveInt, SecretStr, model_validator

from beacon.brokers import Broker, broker_of
from beacon.catalog import NotificationType
from beacon.encryption import decode_key
from beacon.enums import Channel
from beacon.options import ConfigPath, Options, Seconds, Url
from beacon.providers import check_keys
from beacon.request import type_name
from beacon.watch.settings import Watch


def _clear_password(url: SecretStr) -> SecretStr:
    """A driver would take part of a password with a bare @ or / for the host, and quote it in its errors."""
    text = url.get_secret_value()
    # libpq alone lets a password hold # and ?.
    ends = "/" if text.startswith("postgres") else "/#?"
    host = r"(?:\[[^]@/]*\]|[^:@/,?]*)(?::\d*)?"
    shape = rf"[\w+]+://(?:[^@{ends}]*@)?{host}(?:,{host})*(?:/[^@?]*)?(?:\?[^=@]*(?:=.*)?)?"
    if re.match(r"(postgres|redis|amqp|kafka)[\w+]*://", text) and not re.fullmatch(shape, text.strip()):
        raise ValueError(
            "write it as scheme://user:password@host:port/name, with the password percent-encoded"
        )
    return url


def _postgres_url(url: SecretStr) -> SecretStr:
    """SQLAlchemy's `postgresql+driver://` is taken too, so the host's own URL can be reused."""
    return SecretStr(re.sub(r"^postgres(ql)?(\+\w+)?://", "postgresql://", url.get_secret_value()))


def _broker_url(url: SecretStr) -> SecretStr:
    broker_of(url.get_secret_value())
    return url


def _redis_url(url: SecretStr) -> SecretStr:
    if not url.get_secret_value().startswith(("redis://", "rediss://")):
        raise ValueError("begin it with redis:// or rediss://")
    return url


def _key(key: SecretStr) -> SecretStr:
    decode_key(key.get_secret_value())
    return key


def _allowed(pattern: str) -> str:
    """An address in which `*` stands for any text, spelt as addresses are normalised."""
    pattern = pattern.strip()
    if pattern.startswith("+") and "@" not in pattern:
        return re.sub(r"[\s().-]", "", pattern)
    if "@" in pattern and "://" not in pattern:
        return ("*" if pattern.startswith("@") else "") + pattern.lower()
    return pattern


def _country(code: str) -> str:
    from phonenumbers import SUPPORTED_REGIONS

    if code.upper() not in SUPPORTED_REGIONS:
        raise ValueError(f"{code} is not a country's two-letter code, such as GB")
    return code.upper()


def _clock_time(value: object) -> object:
    return value.zfill(5) if isinstance(value, str) else value


ClockTime = Annotated[time, BeforeValidator(_clock_time)]


class Retry(Options):
    attempts: PositiveInt = 30
    first_delay: Seconds = 1.0
    max_delay: Seconds = 3600.0
    give_up_after: Seconds = 86400.0


class Breaker(Options):
    failures: PositiveInt = 5
    cool_down: Seconds = 5.0


class SleepingHours(Options):
    start: ClockTime = time(23)
    end: ClockTime = time(7)


class ChannelProviders(Options):
    """Left as mappings until a worker opens them: a process that only sends has no credentials."""

    primary: dict[str, Any] = Field(repr=False)
    fallback: dict[str, Any] | None = Field(default=None, repr=False)

    def by_role(self) -> dict[str, dict[str, Any]]:
        return {"primary": self.primary} | ({"fallback": self.fallback} if self.fallback else {})


class Settings(Options):
    database_url: Annotated[SecretStr, AfterValidator(_postgres_url), AfterValidator(_clear_password)]
    broker_url: Annotated[SecretStr, AfterValidator(_broker_url), AfterValidator(_clear_password)] | None = (
        None
    )
    redis_url: Annotated[SecretStr, AfterValidator(_redis_url), AfterValidator(_clear_password)] | None = None
    public_url: Url | None = None
    admin_token: Annotated[SecretStr, Field(min_length=16)] | None = None
    encryption_keys: Annotated[list[Annotated[SecretStr, AfterValidator(_key)]], Field(min_length=1)]
    api_tokens: list[Annotated[SecretStr, Field(min_length=16)]] = Field(default_factory=list)

    app: Any = None
    resolver: Any = None
    template_resolver: Any = None
    type_registry: Any = None
    dead_letter_hook: Any = None
    user_source: Any = None
    status_hook: Any = None
    dedup_store: Any = None
    queue_backend: Any = None

    template_engine: Literal["plain", "jinja"] = "plain"
    templates: ConfigPath = Field(default=Path("templates"), validate_default=True)
    types: dict[Annotated[str, AfterValidator(type_name)], NotificationType] = Field(default_factory=dict)
    providers: dict[Channel, ChannelProviders] = Field(default_factory=dict)

    lease: Annotated[Seconds, Field(ge=1)] = 30.0
    retry: Retry = Field(default_factory=Retry)
    breaker: Breaker = Field(default_factory=Breaker)
    hold_unknown: Seconds = 600.0
    retention: Seconds = 30 * 86400.0
    inbox_retention: Seconds = 365 * 86400.0
    receipt_wait: Seconds = 60.0
    allow_list: list[Annotated[str, AfterValidator(_allowed)]] | None = Field(default=None, repr=False)
    sms_countries: frozenset[Annotated[str, AfterValidator(_country)]] | None = None
    watch: Watch = Field(default_factory=Watch)
    sleeping_hours: SleepingHours = Field(default_factory=SleepingHours)
    default_timezone: ZoneInfo = ZoneInfo("UTC")

    @property
    def channels(self) -> set[Channel]:
        """Those that can be sent on."""
        return {*self.providers, Channel.INBOX, Channel.NOTIFIER}

    @property
    def broker(self) -> Broker:
        if self.broker_url:
            return broker_of(self.broker_url.get_secret_value())
        return Broker.NONE if self.queue_backend is None else Broker.OWN

    @model_validator(mode="after")
    def _one_queue(self) -> Self:
        if self.broker_url and self.queue_backend is not None:
            raise ValueError("queue-backend: set this or broker-url, not both")
        return self

    @model_validator(mode="after")
    def _providers_have_known_keys(self) -> Self:
        for channel, providers in self.providers.items():
            if channel is Channel.INBOX:
                raise ValueError("providers.inbox: the inbox needs no provider")
            if channel is Channel.NOTIFIER:
                raise ValueError("providers.notifier: set notifiers under watch.notifiers")
            for role, values in providers.by_role().items():
                check_keys(values, channel, f"providers.{channel}.{role}")
            if providers.fallback and providers.fallback["name"] == providers.primary["name"]:
                raise ValueError(f"providers.{channel}.fallback: name a different provider from the primary")
        return self
