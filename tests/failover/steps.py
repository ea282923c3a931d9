"""What these tests do and look at, over and over."""

import json

from beacon import Recipient
from tests.system import new_phone

COOL_DOWN = 1
RECEIPT_WAIT = 3
HIGH, MEDIUM, LOW = "OTP", "PAYMENT_RECEIPT", "PROMO"


def request(system, address, type=HIGH):
    channel, to = ("email", Recipient(email=address)) if "@" in address else ("sms", Recipient(phone=address))
    return system.request(type=type, to=to, channels=[channel])


def send(system, address, type=HIGH):
    [key] = system.send_all([request(system, address, type)])
    return key


def send_texts(system, count, type=HIGH):
    return system.send_all(request(system, new_phone(), type) for _ in range(count))


def delivery(system, key, status):
    [only] = system.wait_for(key, status).deliveries
    return only


def providers(system, address):
    return [message.provider for message in system.sandbox.find(to=address)]


def causes(system, address):
    return [each.cause for each in system.beacon.suppressions.lookup(address)]


def open_breakers(system):
    states = system.sql("SELECT name, state FROM beacon.provider_state")
    return {name.partition(":")[2] for name, state in states if json.loads(state).get("open_until")}


def wait_for_receipts(system):
    system.wait(lambda: not system.sandbox.pending_receipts, "the receipts to be taken")
