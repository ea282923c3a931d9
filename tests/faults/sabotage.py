"""Broken builds that the suite must catch. Workers load these through their settings."""

from host_app import Preferences

from beacon.pipeline import relay
from beacon.ports import Marks


class PreferencesThatSwitchOffRescue(Preferences):
    def __init__(self):
        super().__init__()
        relay.rescue = lambda runtime, batch: None


class NoMarks:
    def open(self, lease):
        pass

    def claim(self, lease, keys):
        return True

    def record(self, lease, outcomes):
        pass

    def fence(self, lease):
        return Marks({}, complete=True)

    def close(self, lease):
        pass
