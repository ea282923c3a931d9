"""The host's own code, as a worker calls it."""

import logging
import os
import signal
import threading
import time
from collections.abc import Callable, Collection, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from functools import cached_property
from pathlib import Path
from typing import Any

from beacon.awaiting import awaited
from beacon.errors import BeaconError, ConfigError, describe, trace
from beacon.loading import load_port, load_setting
from beacon.ports import TemplateResolver, UserBatchSource
from beacon.preference import NotificationPreference
from beacon.settings import Settings
from beacon.templates import FolderTemplates

log = logging.getLogger("beacon")

Resolved = NotificationPreference | str | None
"""A user's preference; or why the resolver failed; or None for an unknown user."""


class Host:
    def __init__(self, settings: Settings, folder: Path) -> None:
        self._settings = settings
        self._folder = folder

    @cached_property
    def context(self) -> Callable[[], AbstractContextManager[object]]:
        """What host code runs inside: its Flask app's context, or Django's connection handling."""
        if self._settings.app is None:
            return nullcontext
        if self._settings.app == "django":
            return _django_context(self._folder)
        found = load_setting(self._settings.app, folder=self._folder, at="app")
        app = found if hasattr(found, "app_context") or not callable(found) else found()
        if not hasattr(app, "app_context"):
            raise ConfigError("app: name a Flask app, a function that returns one, or `django`")
        return _flask_context(app)

    def port(self, key: str, *methods: str) -> Any:
        """The object set under `key`, or None."""
        value = getattr(self._settings, key.replace("-", "_"))
        if value is None:
            return None
        with self.context():
            return load_port(value, *methods, folder=self._folder, at=key)

    def hook(self, key: str) -> Callable[..., object] | None:
        with self.context():
            found = load_setting(getattr(self._settings, key.replace("-", "_")), folder=self._folder, at=key)
        if found is not None and not callable(found):
            raise ConfigError(f"{key}: name a function")
        return found  # type: ignore[no-any-return]

    @cached_property
    def resolver(self) -> Any:
        return self.port("resolver", "resolve")

    @cached_property
    def user_source(self) -> UserBatchSource | None:
        source: UserBatchSource | None = self.port("user-source", "page")
        return source

    @cached_property
    def templates(self) -> TemplateResolver:
        engine = FolderTemplates
        if self._settings.template_engine == "jinja":
            engine = load_setting("beacon.jinja:JinjaTemplates", folder=self._folder, at="template-engine")
        return self.port("template-resolver", "resolve") or engine(self._settings.templates)

    @cached_property
    def dead_letter_hook(self) -> Callable[..., object] | None:
        return self.hook("dead-letter-hook")

    @cached_property
    def status_hook(self) -> Callable[..., object] | None:
        return self.hook("status-hook")

    def resolve(self, user_ids: Collection[str]) -> dict[str, Resolved]:
        """Takes at most half of a lease. Users that weren't reached in that time are left out."""
        if not user_ids:
            return {}
        if self.resolver is None:
            return dict.fromkeys(user_ids, "no resolver is set")
        limit = self._settings.lease / 6
        if hasattr(self.resolver, "resolve_all"):
            try:
                with self.context(), time_limit(limit):
                    users = awaited(self.resolver.resolve_all(list(user_ids)))
                    found = {user.user_id: user for user in map(_checked, users)}
                return {user_id: found.get(user_id) for user_id in user_ids}
            except Exception as error:
                log.warning("resolve_all raised, so users are resolved one by one: %s", trace(error))
        return self._resolve_each(user_ids, limit)

    def _resolve_each(self, user_ids: Collection[str], limit: float) -> dict[str, Resolved]:
        users: dict[str, Resolved] = {}
        logged = False
        deadline = time.monotonic() + limit
        for user_id in user_ids:
            if time.monotonic() > deadline:
                break
            try:
                # A context each, so that a failure leaves no broken session to the next.
                with self.context(), time_limit(limit):
                    user = awaited(self.resolver.resolve(user_id))
                users[user_id] = None if user is None else _checked(user)
            except Exception as error:
                users[user_id] = f"the resolver raised {describe(error)}"
                if isinstance(error, RuntimeError) and "application context" in str(error):
                    users[user_id] = "the resolver needs Flask's application context: set `app`"
                if not logged:
                    log.warning("the resolver raised for user %r: %s", user_id, trace(error))
                    logged = True
        return users


@contextmanager
def time_limit(seconds: float) -> Iterator[None]:
    """Raise TimeoutError inside host code that overruns. Only a main thread can be interrupted."""
    # A timer that is already running is the host's own, as in a dry run, and is left alone.
    if threading.current_thread() is not threading.main_thread() or signal.getitimer(signal.ITIMER_REAL)[0]:
        yield
        return

    def interrupt(*_: object) -> None:
        raise TimeoutError

    previous = signal.signal(signal.SIGALRM, interrupt)
    signal.setitimer(signal.ITIMER_REAL, seconds)
    try:
        yield
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)
        signal.signal(signal.SIGALRM, previous)


def _checked(user: object) -> NotificationPreference:
    if not isinstance(user, NotificationPreference):
        raise BeaconError(f"a wrong type: it returned {type(user).__name__}, not NotificationPreference")
    return user


def _flask_context(app: Any) -> Callable[[], AbstractContextManager[object]]:
    owner = os.getpid()

    @contextmanager
    def context() -> Iterator[None]:
        nonlocal owner
        with app.app_context():
            if owner != os.getpid():  # what the app connected as it started belongs to the parent process
                for engine in getattr(
                    getattr(app, "extensions", {}).get("sqlalchemy"), "engines", {}
                ).values():
                    engine.dispose(close=False)
                owner = os.getpid()
            yield

    return context


def _django_context(folder: Path) -> Callable[[], AbstractContextManager[object]]:
    if not load_setting("django.apps:apps", folder=folder, at="app").ready:
        load_setting("django:setup", folder=folder, at="app")()
    connections = load_setting("django.db:connections", folder=folder, at="app")

    @contextmanager
    def context() -> Iterator[None]:
        for connection in connections.all(initialized_only=True):
            if not connection.in_atomic_block:  # a dry run may be inside the host's transaction
                connection.close_if_unusable_or_obsolete()
        yield

    return context
