"""The `watch` section of the settings."""

from pathlib import Path
from typing import Any

from pydantic import Field

from beacon.options import ConfigPath, Options, Seconds


class Watch(Options):
    folder: ConfigPath | None = None
    """Holds IN/, OUT/ and FAILED/."""
    settle: Seconds = 2.0
    """How long a file must stay unchanged before it counts as complete."""
    notify_output_file: ConfigPath = Field(default=Path("notifications.log"), validate_default=True)
    notifiers: dict[str, dict[str, Any]] = Field(default_factory=dict, repr=False)
