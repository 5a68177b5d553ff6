"""Puts a hub together and runs it."""

import fcntl
import logging
import signal
import socket
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from urllib.parse import urlsplit

import uvicorn

from spanwatch_host.fleet import certificates
from spanwatch_host.fleet.enrolment import broker_url
from spanwatch_host.fleet.site import Settings, Site
from spanwatch_host.hub import signals_api  # noqa: F401  (adds its routes)
from spanwatch_host.hub.api import Services, make_app
from spanwatch_host.hub.ingest import Ingest
from spanwatch_host.hub.store.database import Database, database_url
from spanwatch_shared.errors import InputError
from spanwatch_shared.link import Broker, host_and_port, is_loopback

RENEW_WITHIN = timedelta(days=90)

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class HubOptions:
    broker: str | None = None
    """None runs the embedded broker."""
    broker_port: int | None = None
    allow_plaintext: bool = False
    host: str = "127.0.0.1"
    port: int = 8080
    https: bool = False
    """On loopback too; elsewhere it is not a choice."""
    database: str | None = None
    """None is the one that this site last used."""


def run_hub(site: Site, options: HubOptions) -> None:
    """Until SIGTERM or SIGINT. For the main thread."""
    site.create()
    settings = site.settings()
    https = options.https or not is_loopback(options.host)
    if https and not settings.addresses:
        raise InputError(f"HTTPS needs a certificate. Run: spanwatch site init {site.folder} --address NAME")
    database_text = settings.database if options.database is None else options.database
    with ExitStack() as stack:
        stack.enter_context(_only_hub(site))
        listener = stack.enter_context(_listen(options.host, options.port))
        broker = stack.enter_context(_broker(site, settings, options))
        database = stack.enter_context(closing(Database(database_url(database_text, site.folder / "hub.db"))))
        name = options.host if is_loopback(options.host) else settings.addresses[0]
        url = f"{'https' if https else 'http'}://{host_and_port(name, listener.getsockname()[1])}"
        with site.editing() as saved:
            saved.hub_url, saved.hub_broker, saved.database = url, broker.url, database_text
        ingest = Ingest(site, database, broker)
        config = uvicorn.Config(
            make_app(Services(database, ingest.dispatcher), site.read_token()),
            ssl_certfile=site.certificate if https else None,
            ssl_keyfile=site.certificate_key if https else None,
            log_level="warning",
            ws="none",
            server_header=False,
            timeout_graceful_shutdown=3,
        )
        log.info("The hub is at %s, with its token in %s. Its broker is %s.", url, site.token, broker.url)
        if settings.addresses and (expiry := certificates.expiry(site)) < datetime.now(UTC) + RENEW_WITHIN:
            log.warning("The site's certificate ends on %s. Run `spanwatch site renew`.", expiry.date())
        _serve(uvicorn.Server(config), listener, ingest)


def _serve(server: uvicorn.Server, listener: socket.socket, ingest: Ingest) -> None:
    """If ingest dies the hub does too, so that it never looks well while it stores nothing."""

    def stop(*_: object) -> None:
        server.should_exit = True

    for number in (signal.SIGTERM, signal.SIGINT):  # uvicorn raises the signal again once it has stopped.
        signal.signal(number, stop)
    with ThreadPoolExecutor(1, "ingest") as pool:
        ingesting = pool.submit(ingest.serve)
        ingesting.add_done_callback(stop)
        try:
            server.run([listener])
        finally:
            ingest.stop()
        ingesting.result()


@contextmanager
def _only_hub(site: Site) -> Iterator[None]:
    with (site.folder / ".hub.lock").open("w") as lock:
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError as error:
            raise InputError(f"A hub is already running on {site.folder}.") from error
        yield


def _listen(host: str, port: int) -> socket.socket:
    try:
        listener = socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET)
    except OSError as error:
        raise InputError(f"The hub cannot listen on {host_and_port(host, port)}: {error.strerror}.") from error
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


@contextmanager
def _broker(site: Site, settings: Settings, options: HubOptions) -> Iterator[Broker]:
    if options.broker is not None:
        yield site.hub_account_at(options.broker, allow_plaintext=options.allow_plaintext)
        return
    from spanwatch_host.hub import embedded

    if settings.addresses:
        log.warning("This site's nodes use Mosquitto. To hear them, pass --broker %s.", broker_url(settings))
    last = urlsplit(settings.hub_broker)
    usual = last.port if (last.scheme, last.hostname) == ("mqtt", embedded.HOST) else None
    port = embedded.choose_port(options.broker_port, usual or 1883)
    with embedded.embedded_broker(port):
        yield Broker(embedded.HOST, port)
