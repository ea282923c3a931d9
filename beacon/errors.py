"""The errors that Beacon raises."""

from traceback import format_tb


class BeaconError(Exception):
    """The base of them all. Its text never holds an address, a context value or a secret."""


class ConfigError(BeaconError):
    """The settings are wrong. The text names the key or the variable."""


class InvalidRequest(BeaconError, ValueError):
    """An argument is wrong. Raised before any SQL, so the host's transaction is untouched."""


class TemplateError(BeaconError):
    """A template is missing or can't be read."""


class DatabaseError(BeaconError):
    """PostgreSQL can't be reached, or lacks Beacon's schema."""


class DatabaseUnavailable(DatabaseError):
    """The connection failed; trying again may work."""


class MissingKey(BeaconError):
    """A value was encrypted with a key that is not among `encryption-keys`."""


class Corrupt(BeaconError):
    """A value doesn't decrypt: it was altered, or moved from another row."""


class BadSignature(BeaconError):
    """A webhook can't be shown to come from its provider."""


def describe(error: BaseException) -> str:
    """An error as a reason. Other people's messages may quote an address, so only their class is kept."""
    return str(error) if isinstance(error, BeaconError) else type(error).__name__


def trace(error: BaseException) -> str:
    """`describe` and the frames that raised, for the log."""
    return f"{describe(error)}\n{''.join(format_tb(error.__traceback__))}".rstrip()
