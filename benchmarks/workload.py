"""The messages of the drain benchmark, and the work that the peers do on each."""

import json
import os
from string import Template

from cryptography.hazmat.primitives.ciphers.aead import AESGCM

ACCOUNT_SID = "AC" + "0" * 32
AUTH_TOKEN = "0" * 32
SENDER = "+12025550100"
TEMPLATE = "Hello ${name}, your order ${order} has shipped."

_CIPHER = AESGCM(bytes(range(32)))  # It guards made-up data only.
_TEMPLATE = Template(TEMPLATE)


def address(number: int) -> str:
    return f"+1202{2_000_000 + number}"


def context(number: int) -> dict[str, str]:
    return {"name": f"Customer {number}", "order": f"A-{number:07}"}


def expected(number: int) -> tuple[str, str]:
    """The address and the text that the sink must receive."""
    return address(number), _TEMPLATE.substitute(context(number))


def encrypt(number: int) -> bytes:
    nonce = os.urandom(12)
    return nonce + _CIPHER.encrypt(nonce, json.dumps([address(number), context(number)]).encode(), None)


def decrypt_and_render(payload: bytes) -> tuple[str, str]:
    to, values = json.loads(_CIPHER.decrypt(payload[:12], payload[12:], None))
    return to, _TEMPLATE.substitute(values)
