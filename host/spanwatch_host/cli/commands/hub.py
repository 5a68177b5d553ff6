"""`spanwatch hub`."""

import logging
from pathlib import Path
from typing import Annotated

import typer

app = typer.Typer()


@app.command()
def hub(
    site: Annotated[Path, typer.Option(help="The site's folder; made if new.")],
    broker: Annotated[
        str | None, typer.Option(help="mqtts://HOST:PORT, or mqtt:// on loopback. Without it, an embedded broker runs.")
    ] = None,
    port: Annotated[int, typer.Option(min=0, max=65535, help="Port of the HTTP API; 0 takes a free one.")] = 8080,
    host: Annotated[str, typer.Option(help="Address to listen on. Off loopback, the API is HTTPS.")] = "127.0.0.1",
    https: Annotated[bool, typer.Option("--https", help="Use HTTPS on loopback too.")] = False,
    database: Annotated[
        str | None, typer.Option(help="postgresql://USER@HOST/NAME, or sqlite. The site remembers the choice.")
    ] = None,
    broker_port: Annotated[
        int | None, typer.Option(min=0, max=65535, help="Port of the embedded broker; by default 1883, if it is free.")
    ] = None,
    allow_plaintext: Annotated[
        bool, typer.Option("--allow-plaintext", help="Allow mqtt:// off loopback, as inside a VPN.")
    ] = False,
) -> None:
    """Store what the nodes send, deliver their flashes, and serve the API."""
    from spanwatch_host.fleet.site import Site
    from spanwatch_host.hub.server import HubOptions, run_hub

    logging.basicConfig(format="%(asctime)s %(levelname)s %(message)s")
    for package in ("spanwatch_host", "spanwatch_shared"):
        logging.getLogger(package).setLevel(logging.INFO)
    run_hub(Site(site), HubOptions(broker, broker_port, allow_plaintext, host, port, https, database))
