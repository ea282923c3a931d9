"""A real SMTP server on loopback."""

import asyncio
import ssl
from contextlib import contextmanager
from email import message_from_bytes, policy

from aiosmtpd.controller import Controller
from aiosmtpd.smtp import AuthResult

from beacon.embedded import free_port

LOGIN = {"username": "shop", "password": "s3cret word"}


class Mailbox:
    """`answers` maps a step to its reply, or to "hang" or "drop"."""

    def __init__(self):
        self.envelopes, self.peers, self.answers = [], set(), {}

    @property
    def mails(self):
        return [message_from_bytes(each.content, policy=policy.default) for each in self.envelopes]

    async def _answer(self, step, server):
        answer = self.answers.get(step, "250 OK")
        if answer == "hang":
            await asyncio.sleep(60)
        if answer == "drop":
            server.transport.abort()
        return answer

    async def handle_MAIL(self, server, session, envelope, address, options):
        envelope.mail_from = address
        return await self._answer("MAIL", server)

    async def handle_RCPT(self, server, session, envelope, address, options):
        envelope.rcpt_tos.append(address)
        return await self._answer("RCPT", server)

    async def handle_DATA(self, server, session, envelope):
        self.envelopes.append(envelope)
        self.peers.add(session.peer)
        self.hang_up = lambda: server.loop.call_soon_threadsafe(server.transport.abort)
        return await self._answer("DATA", server)


def _authenticate(server, session, envelope, mechanism, given):
    right = (given.login.decode(), given.password.decode()) == tuple(LOGIN.values())
    return AuthResult(success=right, handled=False)


@contextmanager
def mail_server(authority, security="starttls", certified="127.0.0.1", **options):
    """Yields its mailbox, whose `settings` are the provider's."""
    context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    authority.issue_cert(certified).configure_cert(context)
    options |= {
        "starttls": {"tls_context": context, "require_starttls": True, "auth_required": True},
        "tls": {"ssl_context": context, "auth_require_tls": False},
        "none": {},
    }[security]
    mailbox, port = Mailbox(), free_port()
    mailbox.settings = {"name": "smtp", "host": "127.0.0.1", "port": port, "from-email": "shop@example.com"}
    mailbox.settings |= {} if security == "none" else LOGIN
    controller = Controller(
        mailbox,
        "127.0.0.1",
        port,
        server_hostname="mail.test",
        ready_timeout=30,
        authenticator=_authenticate,
        **options,
    )
    controller.start()
    try:
        yield mailbox
    finally:
        controller.stop()
