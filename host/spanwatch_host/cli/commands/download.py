"""`spanwatch download`: raw signal from the hub."""

from datetime import datetime
from pathlib import Path
from typing import Annotated, Literal

import typer

from spanwatch_host.cli.destinations import check_output
from spanwatch_host.cli.output import print_table
from spanwatch_host.cli.site_options import HubOption, NodeOption, SiteOption, connect, site_at
from spanwatch_host.reporting.local_time import in_local, use_zone
from spanwatch_host.times import parse_moment

app = typer.Typer()
_DOWNLOADED = rb'"time","[^\n]* \(m/s2\)"|\d{6}[DR] .{8}N.XX'


@app.command()
def download(
    node: NodeOption,
    site: SiteOption,
    out: Annotated[Path | None, typer.Option(help="A folder or, for one capture, a .csv or .mseed.")] = None,
    format: Annotated[Literal["csv", "mseed"], typer.Option(help="Of the files in a folder.")] = "csv",
    capture: Annotated[list[int] | None, typer.Option(help="Only this one. Repeat it for more.")] = None,
    since: Annotated[datetime | None, typer.Option(parser=parse_moment, metavar="DATE", help="In UTC.")] = None,
    until: Annotated[datetime | None, typer.Option(parser=parse_moment, metavar="DATE", help="In UTC.")] = None,
    hub: HubOption = None,
) -> None:
    """Write a node's raw signal as CSV or miniSEED, in m/s2. Without --out, list what the hub holds."""
    from spanwatch_host.site.downloading import FILE_SUFFIXES, choose_captures, save_captures

    if out and out.suffix.lower() in FILE_SUFFIXES:
        check_output(out, begins=_DOWNLOADED)
    with connect(site, hub) as client:
        chosen = choose_captures(client, node, capture or (), since, until)
        if out is None:
            use_zone(site_at(site).settings().time_zone)
            rows = ([each["id"], each["cause"], in_local(each["time"]), f"{each['seconds']:,.0f}"] for each in chosen)
            print_table(["capture", "cause", "start", "seconds"], rows)
        else:
            for file in save_captures(client, node, chosen, out, format):
                print(file)
