from contextlib import suppress

import django
import pytest
from django.db import connection, connections, transaction
from sign_up import Refused, beacon, phones, welcome

from beacon import BroadcastRequest, InvalidRequest


def sign_up(name):
    from django_users import Customer

    with suppress(Refused), transaction.atomic():
        Customer.objects.create(id=name, phone=next(phones))
        beacon.send(connection, welcome(name))
        if "refused" in name:
            raise Refused


django.setup()
sign_up("kept")
sign_up("refused")
with suppress(Refused), transaction.atomic():
    sign_up("inside a rollback")
    raise Refused
with transaction.atomic():
    sign_up("refused inside a commit")
    sign_up("beside a dry run")
    news = BroadcastRequest(idempotency_key="news", type="OTP", context={"text": "news"})
    assert beacon.preview_broadcast(news).users == 2
    beacon.broadcast(connection, news)
with pytest.raises(InvalidRequest, match="needs PostgreSQL"):
    beacon.send(connections["other"], welcome("elsewhere"))
