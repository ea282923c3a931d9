"""The host's own code, as a test calls it."""

import sys
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from functools import cached_property
from typing import Any

from beacon.pipeline.host import Host


class HostInTest(Host):
    """The resolver must see the test's own data, so it runs in the test's app and on its connections."""

    app: Any = None

    @cached_property
    def context(self) -> Callable[[], AbstractContextManager[object]]:
        configured = Host(self._settings, self._folder)

        def enter() -> AbstractContextManager[object]:
            flask = sys.modules.get("flask")
            # A worker closes Django's old connections, which would end a TestCase's transaction.
            if self._settings.app == "django" or (flask and flask.has_app_context()):
                return nullcontext()
            context: AbstractContextManager[object] = (
                self.app.app_context if self.app else configured.context
            )()
            return context

        return enter
