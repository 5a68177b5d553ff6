"""What a person asks of one node: `spanwatch record` and `maintenance`."""

from pathlib import Path
from typing import Annotated

import typer

from spanwatch_host.cli.site_options import (
    HubOption,
    NodeOption,
    PersonOption,
    ReasonOption,
    SiteOption,
    connect,
)
from spanwatch_shared.protocol.topics import check_name

app = typer.Typer()


@app.command()
def record(
    node: NodeOption,
    site: SiteOption,
    by: PersonOption,
    minutes: Annotated[
        float, typer.Option(min=0, help="How much signal in all. 0 stops a recording.")
    ] = 120,
    per_hour: Annotated[
        float, typer.Option(min=1, max=60, help="Minutes of every hour; 60 is one stretch.")
    ] = 60,
    hub: HubOption = None,
) -> None:
    """Have a node send raw signal to the hub, for `build --node`. An offline node starts when it returns."""
    said = _note(
        site,
        hub,
        node,
        {"action": "record", "person": by, "minutes": minutes, "minutes_per_hour": per_hour},
    )
    print(f"{said} `spanwatch baseline history` shows what has come." if minutes else said)


@app.command()
def maintenance(
    node: NodeOption,
    site: SiteOption,
    by: PersonOption,
    until: Annotated[
        str, typer.Option(help="The last day, a time (the site's unless it says), or `now`.")
    ],
    reason: ReasonOption = "",
    hub: HubOption = None,
) -> None:
    """Open no alerts but shocks for a node during works. An alarm that outlasts them is raised."""
    until = "now" if until.strip().lower() == "now" else until
    print(
        _note(
            site,
            hub,
            node,
            {"action": "maintenance", "person": by, "reason": reason, "until": until},
        )
    )


def _note(site: Path, hub: str | None, node: str, entry: dict[str, object]) -> str:
    with connect(site, hub) as client:
        return str(client.post(f"/api/nodes/{check_name(node, 'node')}/history", entry)["message"])
