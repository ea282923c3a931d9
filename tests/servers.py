"""Throwaway servers that only the tests and benchmarks need: RabbitMQ, a mock Kafka and PgBouncer."""

import os
import pwd
import shutil
import sys
from contextlib import ExitStack, nullcontext
from signal import SIGKILL, SIGTERM
from urllib.parse import urlsplit

from beacon.embedded import Process, Redis, free_port, programs
from beacon.embedded.server import Server


class RabbitMQ(Server):
    """conda-forge's, with an Erlang port mapper of its own. Every port is on loopback."""

    _READY = "Server startup complete"
    _CRASH_SIGNAL = SIGKILL
    _STOP_SIGNAL = SIGTERM

    @property
    def url(self):
        return f"amqp://beacon:{self._password}@127.0.0.1:{self.port}/"

    def _prepare(self):
        self._stack = ExitStack()
        bin = programs.install("rabbitmq-server", "4")
        folder = self.folder
        (folder / "rabbitmq.conf").write_text(
            f"listeners.tcp.1 = 127.0.0.1:{self.port}\ndistribution.listener.interface = 127.0.0.1\n"
            f"default_user = beacon\ndefault_pass = p{self._password}\nlog.console = true\nlog.file = false\n"
        )
        self._password = f"p{self._password}"  # the file would take a leading digit for a number
        env = {
            "PATH": f"{bin}:{os.defpath}",
            "HOME": str(folder),
            "LANG": "C.UTF-8",
            "ERL_EPMD_PORT": str(free_port()),
            "ERL_EPMD_ADDRESS": "127.0.0.1",
            "RABBITMQ_NODENAME": "beacon@localhost",
            "RABBITMQ_DIST_PORT": str(free_port()),
            "RABBITMQ_CONFIG_FILE": str(folder / "rabbitmq.conf"),
            "RABBITMQ_MNESIA_BASE": str(folder / "data"),
            "RABBITMQ_LOG_BASE": str(folder),
            "RABBITMQ_ENABLED_PLUGINS_FILE": str(folder / "plugins"),
            "RUNNING_UNDER_SYSTEMD": "true",  # the script then becomes the server, so signals reach it
        }
        options = {"env": env, "inherit_env": False, "cwd": folder}
        self._stack.enter_context(Process([bin / "epmd"], log=folder / "epmd.log", **options))
        return Process([bin / "rabbitmq-server"], log=folder / "rabbitmq.log", **options)

    def __exit__(self, *error):
        self._stack.close()
        super().__exit__(*error)


_MOCK_CLUSTER = """
import time
from confluent_kafka import Producer
host = Producer({"test.mock.num.brokers": 3})
brokers = host.list_topics("beacon.batches", 10).brokers.values()
print(",".join(f"{each.host}:{each.port}" for each in brokers), "are ready")
time.sleep(86400)
"""


class MockKafka(Server):
    """librdkafka's mock cluster: three brokers that speak Kafka's protocol over TCP, and four partitions."""

    _READY = "are ready"
    _CRASH_SIGNAL = _STOP_SIGNAL = SIGKILL

    @property
    def url(self):
        servers = self.process.output.partition(f" {self._READY}")[0].split()[-1]
        # Unlike Kafka, the mock holds an empty fetch for all of its wait, even when a message comes.
        return f"kafka://{servers}?fetch.wait.max.ms=5"

    def _prepare(self):
        return Process([sys.executable, "-c", _MOCK_CLUSTER], log=self.folder / "kafka.log")


class PgBouncer(Server):
    """The machine's PgBouncer in transaction mode, before a Postgres, for which it can stand in.

    Server connections are few, and used in turn and reset, so that any reliance on a session shows.
    """

    _READY = "process up"
    _CRASH_SIGNAL = _STOP_SIGNAL = SIGKILL

    def __init__(self, postgres):
        self._postgres = postgres
        self._user = pwd.getpwnam("nobody") if os.geteuid() == 0 else None  # it won't run as root
        super().__init__(temp_root="/tmp" if self._user else None)

    def create_database(self):
        return self._postgres.create_database().replace(f":{self._postgres.port}/", f":{self.port}/")

    def _prepare(self):
        program = shutil.which("pgbouncer", path=os.pathsep.join([*os.get_exec_path(), "/usr/sbin"]))
        assert program, "these tests need pgbouncer: install it with your system's package manager"
        login = urlsplit(self._postgres.url)
        (self.folder / "users").write_text(f'"{login.username}" "{login.password}"\n')
        (self.folder / "pgbouncer.ini").write_text(
            f"[databases]\n* = host=127.0.0.1 port={self._postgres.port}\n[pgbouncer]\n"
            f"listen_addr = 127.0.0.1\nlisten_port = {self.port}\nunix_socket_dir =\n"
            f"auth_type = scram-sha-256\nauth_file = {self.folder / 'users'}\nmax_client_conn = 300\n"
            "pool_mode = transaction\ndefault_pool_size = 6\nserver_round_robin = 1\n"
            "server_reset_query_always = 1\n"
        )
        if self._user:
            os.chown(self.folder, self._user.pw_uid, self._user.pw_gid)
        log = self.folder / "pgbouncer.log"
        return Process([program, self.folder / "pgbouncer.ini"], log=log, user=self._user, cwd=self.folder)


BACKENDS = {"redis": Redis, "postgresql": nullcontext, "rabbitmq": RabbitMQ, "kafka": MockKafka}
"""Each makes a context manager that gives the broker, if there is one."""
