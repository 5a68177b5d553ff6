"""A real SMTP server on loopback, and the text of a PDF."""

import subprocess
from contextlib import contextmanager
from email import message_from_bytes, policy

from aiosmtpd.controller import Controller

from tests.services import find_program, free_port


class Mailbox:
    """Keeps what arrives, and refuses the addresses in `unknown`."""

    def __init__(self, port):
        self.url = f"mailto://127.0.0.1:{port}?from=hub@example.org&to=duty@example.org&cc=chief@example.org"
        self.unknown = set()
        self.arrived = []

    async def handle_RCPT(self, server, session, envelope, address, options):
        if address in self.unknown:
            return "550 No such user"
        envelope.rcpt_tos.append(address)
        return "250 OK"

    async def handle_DATA(self, server, session, envelope):
        message = message_from_bytes(envelope.content, policy=policy.default)
        self.arrived += [(address, message) for address in envelope.rcpt_tos]
        return "250 OK"

    def reports(self):
        """List the address and the message of each mail with an attachment."""
        return [pair for pair in self.arrived if list(pair[1].iter_attachments())]


@contextmanager
def mail_server():
    port = free_port()
    mailbox = Mailbox(port)
    controller = Controller(mailbox, hostname="127.0.0.1", port=port, server_hostname="localhost")
    controller.start()
    try:
        yield mailbox
    finally:
        controller.stop()


def pdf_text(content):
    words = [find_program("pdftotext", "poppler-utils"), "-layout", "-", "-"]
    printed = subprocess.run(words, input=content, capture_output=True, check=True).stdout
    return " ".join(printed.decode().split())
