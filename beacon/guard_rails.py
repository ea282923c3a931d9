"""Who may be sent to at all, checked just before every provider call."""

from fnmatch import fnmatchcase

from beacon.enums import Channel, Status
from beacon.routing import Undeliverable
from beacon.settings import Settings

_INTERNAL = (Channel.INBOX, Channel.NOTIFIER)


def check(settings: Settings, channel: Channel, address: str) -> None:
    allowed = settings.allow_list
    if (
        allowed is not None
        and channel not in _INTERNAL
        and not any(fnmatchcase(address, each) for each in allowed)
    ):
        raise Undeliverable(Status.SUPPRESSED, "the address is not on the allow-list")
    if channel is Channel.SMS and settings.sms_countries is not None:
        import phonenumbers

        try:
            country = phonenumbers.region_code_for_number(phonenumbers.parse(address))
        except phonenumbers.NumberParseException:
            country = None
        if country not in settings.sms_countries:
            raise Undeliverable(Status.SUPPRESSED, "the number's country is not in sms-countries")
