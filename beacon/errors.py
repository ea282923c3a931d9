"""The errors that Beacon raises."""


class BeaconError(Exception):
    """The base of them all. Its text never holds an address, a context value or a secret."""


class ConfigError(BeaconError):
    """The settings are wrong. The text names the key or the variable."""


class InvalidRequest(BeaconError, ValueError):
    """An argument is wrong. Raised before any SQL, so the host's transaction is untouched."""


class TemplateError(BeaconError):
    """A template is missing or can't be read."""
