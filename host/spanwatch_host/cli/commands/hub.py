"""`spanwatch hub`, `sign-in`, `report`, `backup` and `restore`."""

import logging
import sys
from pathlib import Path
from typing import Annotated
from urllib.parse import urlencode

import typer

from spanwatch_host.cli.destinations import HTML, check_output
from spanwatch_host.cli.site_options import HubOption, SiteOption, connect, site_at
from spanwatch_shared.atomic import write_atomically
from spanwatch_shared.errors import InputError

app = typer.Typer()


@app.command()
def hub(
    site: Annotated[Path, typer.Option(help="The site's folder; made if new.")],
    broker: Annotated[
        str | None,
        typer.Option(
            help="mqtts://HOST:PORT, mqtt:// on loopback, or embedded. The site remembers it. "
            "A site that `site init` made has its Mosquitto, and any other starts with the embedded broker."
        ),
    ] = None,
    port: Annotated[
        int,
        typer.Option(
            min=0, max=65535, help="Port of the dashboard and the API; 0 takes a free one."
        ),
    ] = 8080,
    host: Annotated[
        str, typer.Option(help="Address to listen on. Off loopback, the API is HTTPS.")
    ] = "127.0.0.1",
    https: Annotated[bool, typer.Option("--https", help="Use HTTPS on loopback too.")] = False,
    database: Annotated[
        str | None,
        typer.Option(help="postgresql://USER@HOST/NAME, or sqlite. The site remembers the choice."),
    ] = None,
    broker_port: Annotated[
        int | None,
        typer.Option(
            min=0, max=65535, help="Port of the embedded broker; by default 1883, if it is free."
        ),
    ] = None,
    allow_plaintext: Annotated[
        bool, typer.Option("--allow-plaintext", help="Allow mqtt:// off loopback, as inside a VPN.")
    ] = False,
    keep_days: Annotated[
        int | None,
        typer.Option(
            min=0,
            max=100_000,
            help="Delete measurements after this long; 0 never does. The site remembers.",
        ),
    ] = None,
    public_url: Annotated[
        str | None,
        typer.Option(
            help="Where people reach the dashboard, for links in messages. The site remembers."
        ),
    ] = None,
    time_zone: Annotated[
        str | None,
        typer.Option(help="Such as Europe/Zurich; by default this machine's. The site remembers."),
    ] = None,
    trusted_proxy: Annotated[
        str | None,
        typer.Option(
            metavar="ADDRESS,...",
            help="Addresses or networks that a reverse proxy connects from. The site remembers.",
        ),
    ] = None,
) -> None:
    """Store what the nodes send, deliver their flashes, send alerts, and serve the dashboard and the API."""
    from spanwatch_host.hub.server import HubOptions, run_hub

    logging.basicConfig(format="%(asctime)s %(levelname)s %(message)s")
    for package in ("spanwatch_host", "spanwatch_shared"):
        logging.getLogger(package).setLevel(logging.INFO)
    options = HubOptions(
        broker=broker,
        broker_port=broker_port,
        allow_plaintext=allow_plaintext,
        host=host,
        port=port,
        https=https,
        database=database,
        keep_days=keep_days,
        public_url=public_url,
        time_zone=time_zone,
        trusted_proxy=trusted_proxy,
    )
    run_hub(site_at(site), options)


@app.command("sign-in")
def sign_in(
    site: SiteOption,
    hub: HubOption = None,
    read_only: Annotated[
        bool, typer.Option("--read-only", help="For someone who is only to look.")
    ] = False,
) -> None:
    """Print a link that signs one browser in to the dashboard."""

    if not sys.stdout.isatty():
        raise InputError(
            "A sign-in link is printed only to a terminal. Sign in with the site's hub.token instead."
        )
    with connect(site, hub) as client:
        print(
            client.url.rstrip("/")
            + client.post(f"/api/sign-in-links?read_only={read_only}", None)["path"]
        )


@app.command()
def report(
    structure: Annotated[str, typer.Argument(help="The structure's id.")],
    site: SiteOption,
    out: Annotated[Path, typer.Option(metavar="FILE", help="The report to write: .html or .pdf.")],
    start: Annotated[
        str | None, typer.Option("--from", metavar="YYYY-MM-DD", help="By default 30 days back.")
    ] = None,
    end: Annotated[
        str | None, typer.Option("--to", metavar="YYYY-MM-DD", help="By default today.")
    ] = None,
    jurisdiction: Annotated[
        str | None, typer.Option(help="Where the inventory has the id more than once.")
    ] = None,
    name: Annotated[
        str, typer.Option(help="The bridge's name; by default, that in the inspections.")
    ] = "",
    issuer: Annotated[
        str, typer.Option(help="The office that issues it; by default, that in Settings.")
    ] = "",
    engineer: Annotated[str, typer.Option(help="Who is to sign it.")] = "",
    comments: Annotated[str, typer.Option(help="The engineer's comments.")] = "",
    hub: HubOption = None,
) -> None:
    """Write a structure's report for a period, as one HTML or PDF file to print and sign."""

    is_pdf = out.suffix.lower() == ".pdf"
    check_output(out, begins=rb"%PDF-" if is_pdf else HTML)
    query = {"id": structure, "start": start, "end": end, "jurisdiction": jurisdiction}
    query |= {"name": name, "issuer": issuer, "engineer": engineer, "comments": comments}
    query["format"] = "pdf" if is_pdf else None
    with connect(site, hub) as client:
        page = client.content(
            f"/api/report?{urlencode({key: text for key, text in query.items() if text is not None})}",
            timeout_s=600,
        )
    write_atomically(out, page)
    print(f"Wrote {out}")


@app.command()
def backup(
    site: SiteOption,
    out: Annotated[Path, typer.Option(metavar="FILE.zip", help="The file to write.")],
) -> None:
    """Put the whole site in one file: store, keys, bundles and forecasts. The hub may be running."""
    from spanwatch_host.hub.services.backup import back_up

    check_output(out, begins=rb"PK.{28}spanwatch-backup")
    back_up(site_at(site), out)
    print(
        f"Wrote {out}, {out.stat().st_size / 1e6:,.1f} MB. It holds the site's keys: guard it as you do the site."
    )


@app.command()
def restore(
    file: Annotated[Path, typer.Argument(help="From `spanwatch backup`.")],
    site: Annotated[Path, typer.Option(help="A new or empty folder.")],
    database: Annotated[
        str, typer.Option(help="An empty postgresql://USER@HOST/NAME; by default SQLite.")
    ] = "",
) -> None:
    """Make a site from a backup."""
    from spanwatch_host.hub.services import backup

    backup.restore(file, site_at(site), database)
    print(
        f"Restored {site}. Revoke again any node that was revoked after the backup, and start the hub."
    )
