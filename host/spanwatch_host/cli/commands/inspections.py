"""`spanwatch inspections` and `link`: forecasts on the hub."""

import time
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any
from urllib.parse import quote

import typer

from spanwatch_host.cli.forecast_options import Columns, ScaleOption
from spanwatch_host.cli.output import JsonFlag, SeedOption, print_json, print_table, progress
from spanwatch_host.cli.site_options import (
    HubOption,
    NodeArgument,
    PositionOption,
    SiteOption,
    SpanOption,
    connect,
    site_at,
)
from spanwatch_host.reading.column_mapping import parse_mapping
from spanwatch_host.reporting.local_time import in_local
from spanwatch_host.reporting.wording import counted, place_in_words
from spanwatch_host.site.hub_time import use_zone_of
from spanwatch_shared.errors import InputError

if TYPE_CHECKING:
    from spanwatch_host.site.client import HubClient

app = typer.Typer()
group = typer.Typer(help="Give the hub inspection records to forecast from.", no_args_is_help=True)
app.add_typer(group, name="inspections")

_NAMED = 10

Wait = Annotated[bool, typer.Option(help="Wait for the fit to finish.")]


@group.command("import")
def import_files(
    files: Annotated[
        list[Path], typer.Argument(exists=True, dir_okay=False, help="CSV, Excel or SNBI files.")
    ],
    site: SiteOption,
    hub: HubOption = None,
    column: Columns = None,
    scale: ScaleOption = None,
    replace: Annotated[bool, typer.Option("--replace", help="Remove every other import.")] = False,
    preview: Annotated[
        bool, typer.Option("--preview", help="Say what would be read, and change nothing.")
    ] = False,
    match: Annotated[
        bool | None,
        typer.Option(
            help="Whether rows without a state are of the hub's structures with their ids."
        ),
    ] = None,
    seed: SeedOption = 0,
    wait: Wait = True,
) -> None:
    """Join files to the hub's inspections, all or none, and fit its forecasts again."""
    with connect(site, hub) as client:
        request = {
            "uploads": [
                client.send_file("/api/inspections/uploads", path, name=path.name)["upload"]
                for path in files
            ],
            "columns": parse_mapping(column or []),
            "scale": scale,
            "replace": replace,
            "preview": preview,
            "match": match,
            "seed": seed,
        }
        found = client.post("/api/inspections/imports", request, timeout_s=None)
        if "problem" in found:
            raise InputError(found["problem"])
        progress("\n".join([*found["account"], *_consequences(found, preview)]))
        if preview:
            print(
                f"Nothing was imported. {found['new_structures']:,} of these structures would be new to the hub."
            )
        else:
            _await_fit(client, wait)


@group.command("list")
def list_imports(site: SiteOption, hub: HubOption = None, json: JsonFlag = False) -> None:
    """List the hub's imports, oldest first."""
    with connect(site, hub) as client:
        use_zone_of(client)
        imports = client.get("/api/inspections/imports")
    if json:
        print_json(imports)
        return
    rows = (
        [each["id"], in_local(each["time"]), ", ".join(each["files"]), each["account"][-1]]
        for each in imports
    )
    print_table(["Import", "When", "Files", "Holds"], rows)


@group.command()
def remove(
    import_id: Annotated[
        str, typer.Argument(metavar="IMPORT", help="Its id in `inspections list`.")
    ],
    site: SiteOption,
    hub: HubOption = None,
    wait: Wait = True,
) -> None:
    """Undo an import, and fit the forecasts again on the rest."""
    with connect(site, hub) as client:
        client.post(f"/api/inspections/imports/{quote(import_id, safe='')}/remove", None)
        try:
            _await_fit(client, wait)
        except InputError as error:
            print(f"The import is removed. {error}")


@group.command()
def fit(site: SiteOption, hub: HubOption = None, seed: SeedOption = 0, wait: Wait = True) -> None:
    """Fit the hub's forecasts again on the inspections that it has."""
    with connect(site, hub) as client:
        client.post(f"/api/forecast/fit?seed={seed}", None)
        _await_fit(client, wait)


@app.command()
def link(
    node: NodeArgument,
    site: SiteOption,
    structure: Annotated[
        str | None, typer.Option(help="The structure's id, as the inspections spell it.")
    ] = None,
    position: PositionOption = None,
    span: SpanOption = None,
) -> None:
    """Put an enrolled node on a structure, or say where on it the node is."""
    from spanwatch_host.hub.services.forecasts.jobs import Files
    from spanwatch_host.site.enrolment import link_node

    member, before = link_node(site_at(site), node, structure, position, span)
    structure = member.structure
    place = place_in_words(member.span, member.position_m)
    moved = ""
    if before != structure:
        moved = f" Its past reports and alerts move with it, out of the report on {before}."
    print(f"{node} is on {structure}{place and f', {place}'}.{moved}")
    if (inspections := Files(site_at(site).forecast).inspections).exists():
        from spanwatch_host.hub.services.forecasts.ids import nearest_id

        if (nearest := nearest_id(inspections, structure)) != structure:
            hint = f" Did you mean {nearest}?" if nearest else ""
            progress(
                f"The hub's inspections have no {structure}, so its alarms flag no forecast.{hint}"
            )


def _consequences(found: dict[str, Any], preview: bool) -> Iterator[str]:
    """Say what an import does to the hub's inspections. A preview names every structure."""
    if count := found.get("matchable"):
        outcome = (
            "--match joins them to those"
            if found["matched"]
            else "Without --match they count as new"
        )
        verb = "has" if count == 1 else "have"
        yield f"{counted(count, 'structure')} {verb} no state, but the id of one on the hub. {outcome}."
    for record in found.get("removes", []):
        yield f"{'Would remove' if preview else 'Removed'} the import of {record}"
    for effect in found.get("effects", []):
        names = effect["names"]
        shown = names if preview or len(names) <= _NAMED else [*names[:_NAMED], "…"]
        yield f"{effect['what']} ({len(names):,}): {', '.join(shown)}"


def _await_fit(client: "HubClient", wait: bool) -> None:
    status = client.get("/api/forecast")
    while wait and status["fitting"]:
        time.sleep(0.5)
        status = client.get("/api/forecast")
    if status["error"]:
        raise InputError(status["error"])
    print(f"The forecasts {'are' if wait else 'will be'} at {client.url}/forecasts")
