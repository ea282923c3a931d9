"""A log of the leases on deliveries, kept by a trigger: who holds each, and which ones ran out."""

from contextlib import suppress
from typing import NamedTuple

import psutil

_LOG = """
CREATE TABLE lease_log (id uuid PRIMARY KEY, channel text, ids bigint[], port integer,
                        began timestamptz, deadline timestamptz, ended timestamptz);
CREATE FUNCTION log_lease() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    IF TG_OP = 'DELETE' THEN
        UPDATE public.lease_log SET ended = clock_timestamp() WHERE id = OLD.id;
    ELSIF NEW.leased AND NOT OLD.leased THEN
        INSERT INTO public.lease_log VALUES (NEW.id, NEW.stage, NEW.ids, inet_client_port(), now(), NEW.deadline);
    END IF;
    RETURN NULL;
END $$;
CREATE TRIGGER log_lease AFTER UPDATE OR DELETE ON beacon.batch FOR EACH ROW
WHEN (OLD.stage IN ('sms', 'email', 'push')) EXECUTE FUNCTION log_lease()
"""

_HOLDERS = "SELECT port FROM lease_log WHERE ended IS NULL ORDER BY cardinality(ids) DESC, began DESC"

_EXPIRED = """
WITH carriers AS MATERIALIZED (SELECT * FROM carriers)
SELECT date_part('epoch', began), date_part('epoch', ended), channel,
       ARRAY(SELECT key FROM unnest(ids) AS delivery JOIN carriers ON seq = delivery / 1000)
FROM lease_log WHERE ended >= deadline ORDER BY began
"""


class Expired(NamedTuple):
    began: float
    ended: float
    channel: str
    keys: list[str]


def start_log(system):
    system.sql(_LOG)


def busiest(system):
    """The worker, and its pool child, that hold the largest batch. None if no live one holds any."""
    workers = {pid: worker for worker in system.workers for pid in worker.children()}
    pids = {each.laddr.port: each.pid for each in psutil.net_connections("tcp4") if each.pid in workers}
    for (port,) in system.sql(_HOLDERS):
        with suppress(KeyError, psutil.NoSuchProcess):
            return workers[pids[port]], psutil.Process(pids[port])
    return None


def expired(system):
    return [Expired(*row) for row in system.sql(_EXPIRED)]
