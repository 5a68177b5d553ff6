"""A baseline's life: `spanwatch baseline extend`, `replace` and `history`."""

from pathlib import Path
from typing import Annotated, Any

import numpy as np
import typer

from spanwatch_host.cli.destinations import check_output
from spanwatch_host.cli.model_options import FrostOption
from spanwatch_host.cli.option_groups import option_groups
from spanwatch_host.cli.output import (
    JsonFlag,
    SeedOption,
    print_facts,
    print_json,
    print_table,
    progress,
)
from spanwatch_host.cli.reading_options import read_options
from spanwatch_host.cli.site_options import (
    HubOption,
    NodeOption,
    PersonOption,
    ReasonOption,
    SiteOption,
    connect,
)
from spanwatch_host.networks.pruning import Pruning
from spanwatch_host.recordings import ReadOptions, open_recordings
from spanwatch_host.reporting.local_time import in_local, read_moment
from spanwatch_host.site.hub_time import use_zone_of
from spanwatch_shared.bundle import load_bundle
from spanwatch_shared.protocol.topics import check_name

app = typer.Typer()
baseline = typer.Typer(
    help="Extend or replace a node's baseline, from the signal that the hub holds.",
    no_args_is_help=True,
)
app.add_typer(baseline, name="baseline")

OutOption = Annotated[Path, typer.Option(help="The bundle to write (.swm).")]


def _settings(
    model: Annotated[
        Path | None, typer.Option(help="The node's present model, if the hub never flashed it.")
    ] = None,
    decision: Annotated[
        float | None, typer.Option(help="Seconds of signal behind each score; else as before.")
    ] = None,
    size: Annotated[
        float | None, typer.Option(help="The share of parameters to keep; else as before.")
    ] = None,
    frost: FrostOption = None,
) -> dict[str, Any]:
    changes = {"decision_s": decision, "pruning": None if size is None else Pruning(size=size)}
    changes = {name: value for name, value in changes.items() if value is not None}
    return {"old": model and load_bundle(model), "changes": changes, "frost": frost}


@baseline.command()
@option_groups(reading=read_options, settings=_settings)
def extend(
    node: NodeOption,
    site: SiteOption,
    out: OutOption,
    by: PersonOption,
    reading: ReadOptions,
    settings: dict[str, Any],
    earlier: Annotated[
        list[Path] | None, typer.Argument(help="Files that the present model was built from.")
    ] = None,
    reason: ReasonOption = "",
    hub: HubOption = None,
    seed: SeedOption = 0,
    as_json: JsonFlag = False,
) -> None:
    """Build a model from all that a node has recorded and sampled, but for alarms, maintenance and drift."""
    recordings = open_recordings(earlier, reading) if earlier else []
    _renew(
        site,
        hub,
        node,
        out,
        seed,
        as_json,
        **settings,
        person=by,
        reason=reason,
        earlier=recordings,
    )


@baseline.command()
@option_groups(settings=_settings)
def replace(
    node: NodeOption,
    site: SiteOption,
    out: OutOption,
    by: PersonOption,
    reason: ReasonOption,
    since: Annotated[
        str,
        typer.Option(
            help="When the repair or the new sensor was done (the site's time unless it says)."
        ),
    ],
    settings: dict[str, Any],
    hub: HubOption = None,
    seed: SeedOption = 0,
    as_json: JsonFlag = False,
) -> None:
    """Start a new baseline after a repair or a new sensor. Once it is flashed, earlier signal is no longer used."""
    with connect(site, hub) as client:
        use_zone_of(client)
    moment = read_moment(since)
    progress(f"Taking the signal since {in_local(moment)}")
    _renew(
        site,
        hub,
        node,
        out,
        seed,
        as_json,
        **settings,
        person=by,
        reason=reason,
        replacing_since=moment,
    )


@baseline.command()
def history(
    node: NodeOption, site: SiteOption, hub: HubOption = None, as_json: JsonFlag = False
) -> None:
    """Show who recorded, quieted, extended or replaced what, and how much raw signal the hub holds."""
    with connect(site, hub) as client:
        use_zone_of(client)
        records, captures = (
            client.get(f"/api/nodes/{check_name(node, 'node')}/{part}")
            for part in ("history", "captures")
        )
    minutes = {each["cause"]: 0.0 for each in captures}
    for capture in captures:
        minutes[capture["cause"]] += capture["seconds"] / 60
    if as_json:
        print_json({"history": records, "signal_minutes": minutes})
        return
    print_table(
        ["when", "action", "by", "minutes", "since", "until", "model", "reason"],
        map(_record_row, records),
    )
    held = ", ".join(f"{amount:.1f} min of {cause}" for cause, amount in minutes.items())
    print(f"\nSignal held: {held or 'none'}")


def _record_row(record: dict[str, Any]) -> list[object]:
    minutes = (
        f"{record['received_s'] / 60:.0f} of {record['minutes']:g}"
        if record["action"] == "record"
        else ""
    )
    when, since, until = (in_local(record[name] or None) for name in ("time", "since", "until"))
    return [
        when,
        record["action"],
        record["person"],
        minutes,
        since,
        until,
        record["model_id"],
        record["reason"],
    ]


def _renew(
    site: Path, hub: str | None, node: str, out: Path, seed: int, as_json: bool, **how: Any
) -> None:
    from spanwatch_host.building.summary import in_words, summarise
    from spanwatch_host.site.baselines import renew_baseline

    check_output(out, [".swm"])
    with connect(site, hub) as client:
        figures = summarise(
            renew_baseline(client, node, out, np.random.default_rng(seed), progress=progress, **how)
        )
    print_json(figures) if as_json else print_facts(in_words(figures))
    progress(f"Wrote {out}. Nothing changes until you run: spanwatch flash {out} --site {site}")
