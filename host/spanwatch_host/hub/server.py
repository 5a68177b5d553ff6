"""Puts a hub together and runs it."""

import gc
import logging
import signal
import socket
import sys
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass
from functools import partial
from urllib.parse import urlsplit

import uvicorn
from starlette.types import ASGIApp

from spanwatch_host.hub.services.background_jobs import BackgroundJobs
from spanwatch_host.hub.services.commissioning.builds import Builds
from spanwatch_host.hub.services.forecasts.service import ForecastService
from spanwatch_host.hub.services.ingest.loop import Ingest
from spanwatch_host.hub.services.jobs.runner import Jobs
from spanwatch_host.hub.services.notifications.notifier import Notifier
from spanwatch_host.hub.services.notifications.standby import Standby
from spanwatch_host.hub.services.people.access import LINK_S, Access
from spanwatch_host.hub.services.running_hub import Services
from spanwatch_host.hub.store.database import Database, database_url
from spanwatch_host.hub.web.app import make_app
from spanwatch_host.hub.web.report.mail_routes import mailer_of
from spanwatch_host.hub.web.waiting import make_waiting_app
from spanwatch_host.reporting.local_time import use_zone
from spanwatch_host.site.enrolment import broker_url
from spanwatch_host.site.folder import Settings, Site
from spanwatch_host.site.proxy import check_public_url, read_proxies
from spanwatch_shared.errors import InputError
from spanwatch_shared.locking import locked
from spanwatch_shared.protocol.link import Broker, host_and_port, is_loopback
from spanwatch_shared.systemd import Watchdog

EMBEDDED = "embedded"

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class HubOptions:
    broker: str | None = None
    """A URL, or `embedded`. None is the one that this site last used."""
    broker_port: int | None = None
    allow_plaintext: bool = False
    host: str = "127.0.0.1"
    port: int = 8080
    https: bool = False
    """On loopback too; elsewhere it is not a choice."""
    database: str | None = None
    """None is the one that this site last used."""
    keep_days: int | None = None
    """How long measurements are kept: 0 is for ever, and None is what this site last used."""
    public_url: str | None = None
    """For the links in messages. Empty is where the hub listens, and None is what this site last used."""
    time_zone: str | None = None
    """Such as Europe/Zurich. Empty is the machine's, and None is what this site last used."""
    trusted_proxy: str | None = None
    """Addresses or networks of reverse proxies. Empty is none, and None is what this site last used."""


def run_hub(site: Site, options: HubOptions) -> None:
    """Until SIGTERM or SIGINT. For the main thread."""
    watchdog = Watchdog()
    site.create()
    settings = site.settings()
    tokens = site.read_token(), site.read_token(read_only=True)
    time_zone = settings.time_zone if options.time_zone is None else options.time_zone
    use_zone(time_zone)
    https = options.https or not is_loopback(options.host)
    if https and not settings.addresses:
        raise InputError(
            f"HTTPS needs a certificate. Run: spanwatch site init {site.folder} --address NAME"
        )
    if options.public_url:
        check_public_url(options.public_url)
    proxies = (
        settings.trusted_proxies
        if options.trusted_proxy is None
        else read_proxies(options.trusted_proxy)
    )
    chosen = options.broker or (
        EMBEDDED if options.broker_port is not None else _usual_broker(settings)
    )
    plaintext = options.allow_plaintext or (options.broker is None and settings.allow_plaintext)
    database_text = settings.database if options.database is None else options.database
    with ExitStack() as stack:
        stack.enter_context(
            locked(site.folder / ".hub.lock", f"A hub is already running on {site.folder}.")
        )
        listener = stack.enter_context(_listen(options.host, options.port))
        broker = stack.enter_context(
            _broker(site, chosen, options.broker_port, allow_plaintext=plaintext)
        )
        store = database_url(database_text, site.folder / "hub.db")
        is_usual_store = (
            database_text == settings.database
        )  # A new one that does not open may be mistyped.
        database = stack.enter_context(closing(Database(store, may_be_down=is_usual_store)))
        name = options.host if is_loopback(options.host) else settings.addresses[0]
        url = f"{'https' if https else 'http'}://{host_and_port(name, listener.getsockname()[1])}"
        with site.editing() as saved:
            saved.hub_url = url
            saved.hub_broker = broker.url
            saved.database = database_text
            saved.broker = chosen
            saved.allow_plaintext = plaintext
            saved.time_zone = time_zone
            saved.public_url = (
                saved.public_url if options.public_url is None else options.public_url.rstrip("/")
            )
            saved.keep_days = saved.keep_days if options.keep_days is None else options.keep_days
            saved.trusted_proxies = proxies
        configure = partial(_configure, site=site, https=https, proxies=proxies)
        standby = Standby(site.folder)
        ingest = Ingest(site, database, broker, standby)
        notifier = Notifier(site, database, standby, lambda: not ingest.problems())
        if standby.is_active and database.outage:
            config = configure(make_waiting_app(ingest.problems))
            if not _wait_for_store(
                uvicorn.Server(config), listener, database, ingest, notifier, watchdog
            ):
                return
            ingest = Ingest(site, database, broker, standby)
        access = Access(database, *tokens, settings.restore_id)
        jobs = stack.enter_context(closing(Jobs(site.folder / "jobs")))
        forecasts = ForecastService(site.forecast, jobs)
        builds = Builds(site, jobs)
        hub = Services(
            site, settings.name, access, database, ingest, notifier, forecasts, builds, jobs
        )
        config = configure(make_app(hub))
        log.info(
            "The hub is at %s, with its token in %s. Its broker is %s.", url, site.token, broker.url
        )
        if saved.keep_days:
            log.info(
                "Reports, nodes' alerts and raw signal are deleted after %d days.", saved.keep_days
            )
        if sys.stderr.isatty():  # A log would keep the link for others to find.
            print(
                f"Sign in, once and within {LINK_S // 60} minutes: {url}{access.new_link()}",
                file=sys.stderr,
            )
        config.load()

        def show_new_certificate() -> None:
            if config.ssl is not None:
                config.ssl.load_cert_chain(site.certificate, site.certificate_key)

        forecasts.start()
        jobs.resume()
        background = BackgroundJobs(
            hub, broker, saved.keep_days, show_new_certificate, mailer_of(hub)
        )
        _serve(uvicorn.Server(config), listener, ingest, background, watchdog)


def _configure(app: ASGIApp, *, site: Site, https: bool, proxies: list[str]) -> uvicorn.Config:
    return uvicorn.Config(
        app,
        ssl_certfile=site.certificate if https else None,
        ssl_keyfile=site.certificate_key if https else None,
        log_level="warning",
        ws="none",
        h11_max_incomplete_event_size=128_000,  # A report's comments are in its URL.
        server_header=False,
        forwarded_allow_ips=proxies,
        timeout_graceful_shutdown=3,
    )


def _wait_for_store(
    server: uvicorn.Server,
    listener: socket.socket,
    database: Database,
    ingest: Ingest,
    notifier: Notifier,
    watchdog: Watchdog,
) -> bool:
    """Hear nodes and notify people until the store opens. Returns False if the hub was told to stop instead."""

    def notify() -> None:
        while database.outage and not server.should_exit:
            notifier.step()
            time.sleep(0.5)

    server.config.lifespan = "off"
    is_signalled = _run(
        server, listener.dup(), [partial(ingest.serve, watchdog), notify], [ingest.stop], watchdog
    )
    return not is_signalled


def _serve(
    server: uvicorn.Server,
    listener: socket.socket,
    ingest: Ingest,
    jobs: BackgroundJobs,
    watchdog: Watchdog,
) -> None:
    gc.freeze()  # Otherwise a full collection walks every library's objects, in the middle of a page.
    gc.set_threshold(20_000)
    loops: list[Callable[[], None]] = [
        partial(ingest.serve, watchdog),
        jobs.watch,
        jobs.judge,
        jobs.tidy,
        jobs.pack,
        jobs.mail,
    ]
    _run(server, listener, [*loops, jobs.triage], [ingest.stop, jobs.stop], watchdog)


def _run(
    server: uvicorn.Server,
    listener: socket.socket,
    loops: Sequence[Callable[[], None]],
    stoppers: Sequence[Callable[[], None]],
    watchdog: Watchdog,
) -> bool:
    """Serve beside some loops until a signal comes or one of them ends, and say whether it was a signal.

    If a loop dies the hub does too, so that it never looks well while it stores or tells nothing.
    """
    signals = []

    def stop(_: object) -> None:
        server.should_exit = True

    def on_signal(number: int, _: object) -> None:
        signals.append(number)
        stop(number)

    # uvicorn raises the signal again once it has stopped.
    handlers = {
        number: signal.signal(number, on_signal) for number in (signal.SIGTERM, signal.SIGINT)
    }
    with ThreadPoolExecutor(len(loops), "hub") as pool:
        threads = [pool.submit(loop) for loop in loops]
        for thread in threads:
            thread.add_done_callback(stop)
        watchdog.ready()
        try:
            server.run([listener])
        finally:
            server.should_exit = True
            for stopper in stoppers:
                stopper()
        for thread in threads:
            thread.result()
    if not signals:
        for number, handler in handlers.items():
            signal.signal(number, handler)
    return bool(signals)


def _listen(host: str, port: int) -> socket.socket:
    try:
        listener = socket.create_server(
            (host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET
        )
    except OSError as error:
        place = host_and_port(host, port)
        raise InputError(
            f"The hub cannot listen on {place}: {error.strerror}. Choose another `port` or `host`."
        ) from error
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


def _usual_broker(settings: Settings) -> str:
    """0.2.0 noted only the address that it had used, which on loopback may have been its own broker's."""
    if settings.broker:
        return settings.broker
    if settings.hub_broker.startswith("mqtts://"):
        return settings.hub_broker
    if settings.addresses:
        host = settings.addresses[0] if all(map(is_loopback, settings.addresses)) else "localhost"
        return f"mqtts://{host_and_port(host, settings.mqtt_port)}"
    return (
        EMBEDDED
        if is_loopback(urlsplit(settings.hub_broker).hostname or "")
        else settings.hub_broker
    )


@contextmanager
def _broker(
    site: Site, chosen: str, embedded_port: int | None, *, allow_plaintext: bool
) -> Iterator[Broker]:
    if chosen != EMBEDDED:
        yield site.hub_account_at(chosen, allow_plaintext=allow_plaintext)
        return
    from spanwatch_host.hub.services.ingest import embedded

    settings = site.settings()
    if settings.addresses:
        log.warning(
            "This site's nodes use Mosquitto. To hear them, pass --broker %s.", broker_url(settings)
        )
    last = urlsplit(settings.hub_broker)
    usual = last.port if (last.scheme, last.hostname) == ("mqtt", embedded.HOST) else None
    port = embedded.choose_port(embedded_port, usual or 1883)
    with embedded.embedded_broker(port, site):
        yield site.hub_account_at(f"mqtt://{embedded.HOST}:{port}")
