from email import message_from_bytes, policy

import pytest
from aiosmtpd.controller import Controller

from bookstore.runtime.stack import LOOPBACK, find_free_port


class MailServer:
    """A real SMTP server. `refusals` maps each rejected recipient to the reply."""

    def __init__(self):
        self.port, self.received, self.refusals, self.running = find_free_port(), [], {}, None
        # The same for the content of a message. A reply of None drops the connection.
        self.data_refusals = {}

    def start(self, **options):
        self.running = Controller(
            self, hostname=LOOPBACK, port=self.port, ready_timeout=60, **options
        )
        self.running.start()

    def stop(self):
        if self.running:
            self.running.stop()
        self.running = None

    async def handle_RCPT(self, server, session, envelope, address, options):
        if address in self.refusals:
            return self.refusals[address]
        envelope.rcpt_tos.append(address)
        return "250 OK"

    async def handle_DATA(self, server, session, envelope):
        if (address := envelope.rcpt_tos[0]) in self.data_refusals:
            if self.data_refusals[address] is None:
                server.transport.abort()
            return self.data_refusals[address] or "250 OK"
        self.received.append(message_from_bytes(envelope.content, policy=policy.default))
        return "250 OK"

    def get_messages_to(self, name):
        return [mail for mail in self.received if f"{name}@example.com" in mail["To"]]


@pytest.fixture
def smtp(db, settings):
    server = MailServer()
    server.start()
    settings.MAILERS = {"default": {"OPTIONS": {"host": LOOPBACK, "port": server.port}}}
    yield server
    server.stop()
