"""One spelling for each address, for sending and for suppression alike."""

import re
from collections.abc import Callable

from beacon.enums import Channel
from beacon.errors import InvalidRequest

MAX_PUSH_TOKENS = 100

# Addresses that are already clean skip the libraries, which cost more than the rest of a delivery.
# A number isn't clean if a trunk prefix may follow its country code, as the 0 does in +2340803.
_TWO_DIGIT_CODE = r"2[07]|3[0-469]|4[013-9]|5[1-8]|6[0-6]|8[1246]|9[0-58]"
_MAY_HAVE_TRUNK_PREFIX = (
    rf"11|[17]0|78|(?:37[05]|99[38])8|6921|(?:{_TWO_DIGIT_CODE})0|(?![17]|{_TWO_DIGIT_CODE})...0"
)
_CLEAN_PHONE = re.compile(rf"\+(?!{_MAY_HAVE_TRUNK_PREFIX})[1-9][0-9]{{6,14}}").fullmatch
_ATOM = r"[a-z0-9_%+'-]+"
_LABEL = r"[a-z0-9]+(?:-+[a-z0-9]+)*"
_CLEAN_EMAIL = re.compile(rf"{_ATOM}(?:\.{_ATOM})*@(?:{_LABEL}\.)+[a-z]{{2,}}").fullmatch
_TOKEN = re.compile(r"[!-~]{1,4096}").fullmatch


def normalise(channel: Channel, address: object) -> str:
    """Raises InvalidRequest, which never quotes the address."""
    if not isinstance(address, str):
        raise InvalidRequest(f"the {channel} address must be text, not {type(address).__name__}")
    return _RULES[channel](address.strip())


def _phone(text: str) -> str:
    if _CLEAN_PHONE(text):
        return text
    import phonenumbers

    try:
        number = phonenumbers.parse(re.sub(r"^00", "+", text))
    except phonenumbers.NumberParseException:
        number = None
    if number is None or number.extension or not phonenumbers.is_possible_number(number):
        raise InvalidRequest("invalid phone number: write it with its country code, as in +14155550123")
    return phonenumbers.format_number(number, phonenumbers.PhoneNumberFormat.E164)


def _email(text: str) -> str:
    text = text.lower()
    if len(text) > 254:
        raise InvalidRequest("invalid email address: over 254 characters")
    if _CLEAN_EMAIL(text):
        return text
    from email_validator import EmailNotValidError, validate_email

    try:
        email = validate_email(text, check_deliverability=False)
    except EmailNotValidError:
        raise InvalidRequest("invalid email address") from None
    return email.ascii_email or email.normalized


def _token(text: str) -> str:
    if not _TOKEN(text):
        raise InvalidRequest("invalid push token")
    return text


def _chat(text: str) -> str:
    if not re.fullmatch(r"[A-Za-z0-9]+://[!-~]{1,2048}", text):
        raise InvalidRequest("invalid chat address: write an Apprise URL")
    return text


_RULES: dict[Channel, Callable[[str], str]] = {
    Channel.SMS: _phone,
    Channel.EMAIL: _email,
    Channel.PUSH: _token,
    Channel.INBOX: str,
    Channel.CHAT: _chat,
    Channel.NOTIFIER: str,
}
