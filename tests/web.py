"""Servers on loopback, to stand for a webhook, another origin or a mail server."""

import base64
import email
import email.policy
import ssl
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from socketserver import StreamRequestHandler

from tests.services import free_port


class _Server:
    """Listens only inside its `with` block. Given a site, it speaks TLS with that site's certificate."""

    def __init__(self, tls_of=None):
        self.port, self._tls_of = free_port(), tls_of

    def _serve(self, handler):
        self._server = ThreadingHTTPServer(("127.0.0.1", self.port), handler)
        if self._tls_of:
            self._server.socket = _context(self._tls_of).wrap_socket(
                self._server.socket, server_side=True
            )
        threading.Thread(target=self._server.serve_forever, args=[0.05], daemon=True).start()
        return self

    def __exit__(self, *_):
        self._server.shutdown()
        self._server.server_close()


class WebServer(_Server):
    """`requests` gathers their bodies, and `turned_down` those of over `most_bytes` or with a word of `refused`."""

    def __init__(self, tls_of=None, most_bytes=10**9, refused=()):
        super().__init__(tls_of)
        self.url, self.requests, self.most_bytes = f"http://127.0.0.1:{self.port}/", [], most_bytes
        self.refused = set(refused)
        self.turned_down = []
        self.answer = b""

    def __enter__(self):
        server = self

        class Handler(BaseHTTPRequestHandler):
            def answer(self):
                body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
                is_refused = any(
                    word.encode() in body or word in self.path for word in server.refused
                )
                is_taken = len(body) <= server.most_bytes and not is_refused
                (server.requests if is_taken else server.turned_down).append(body)
                self.send_response(200 if is_taken else 400)
                self.send_header("Content-Type", "text/html")
                self.end_headers()
                self.wfile.write(server.answer)

            do_GET = do_POST = do_PUT = answer

        return self._serve(Handler)


class MailServer(_Server):
    """`mails` gathers each recipient and message. It refuses the addresses in `refused`, and counts that.

    Given a `password`, it takes mail only from the user `hub` with it. With `starttls`, TLS begins on request.
    One that `hangs_up` offers two ways to sign in, and ends the connection when the first fails.
    """

    def __init__(self, tls_of, refused=(), password=None, starttls=False, hangs_up=False):
        super().__init__(None if starttls else tls_of)
        self.mails, self.refused, self.refusals = [], set(refused), 0
        self.password = password
        self.hangs_up = hangs_up
        self.later_tls = _context(tls_of) if starttls else None

    def __enter__(self):
        server = self

        class Handler(StreamRequestHandler):
            def handle(self):
                self.is_known = server.password is None
                self.wfile.write(b"220 localhost\r\n")
                while line := self.rfile.readline():
                    verb = line.split()[0].decode().lower()
                    if answer := getattr(self, f"on_{verb}", lambda _: b"250 OK")(line):
                        self.wfile.write(answer + b"\r\n")
                    if verb == "auth" and server.hangs_up and not self.is_known:
                        return

            def on_ehlo(self, _):
                is_secure = isinstance(self.connection, ssl.SSLSocket)
                ways = b"AUTH PLAIN LOGIN" if server.hangs_up else b"AUTH PLAIN"
                return b"250-localhost\r\n250 " + (ways if is_secure else b"STARTTLS")

            def on_starttls(self, _):
                self.wfile.write(b"220 Go on\r\n")
                self.finish()
                self.request = server.later_tls.wrap_socket(self.connection, server_side=True)
                self.setup()

            def on_auth(self, line):
                self.is_known = (
                    base64.b64decode(line.split()[2]) == f"\0hub\0{server.password}".encode()
                )
                return b"235 OK" if self.is_known else b"535 5.7.8 Authentication failed"

            def on_mail(self, _):
                self.recipients = []
                return b"250 OK" if self.is_known else b"530 Authentication required"

            def on_rcpt(self, line):
                recipient = line.decode().partition("<")[2].partition(">")[0]
                if recipient in server.refused:
                    server.refusals += 1
                    return b"550 No such user"
                self.recipients.append(recipient)
                return b"250 OK"

            def on_data(self, _):
                self.wfile.write(b"354 Go on\r\n")
                text = b"".join(iter(self.rfile.readline, b".\r\n"))
                message = email.message_from_bytes(text, policy=email.policy.default)
                server.mails += [(recipient, message) for recipient in self.recipients]
                return b"250 OK"

            def on_quit(self, _):
                self.wfile.write(b"221 Bye\r\n")

            def finish(self):
                super().finish()
                if isinstance(self.connection, ssl.SSLSocket):
                    self.connection.close()

        return self._serve(Handler)


def _context(site):
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(site.certificate, site.certificate_key)
    return context
