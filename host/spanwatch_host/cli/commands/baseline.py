"""A baseline's life: record, baseline extend, replace and history, and maintenance."""

import getpass
import time
from contextlib import closing
from datetime import UTC, datetime
from pathlib import Path
from typing import Annotated, Any

import numpy as np
import typer

from spanwatch_host.building.plan import FeatureChoice, Plan
from spanwatch_host.cli import model_options as groups
from spanwatch_host.cli.commands.fleet import HubOption, SiteOption, _hub
from spanwatch_host.cli.option_groups import option_groups
from spanwatch_host.cli.output import JsonFlag, SeedOption, print_facts, print_json, print_table, progress
from spanwatch_host.pruning import Pruning
from spanwatch_host.recordings import ReadOptions, open_recordings
from spanwatch_host.recordings.options import utc_seconds
from spanwatch_shared.errors import InputError
from spanwatch_shared.topics import check_name

app = typer.Typer()
baseline = typer.Typer(
    help="Extend or replace a node's baseline, from the signal that the hub holds.", no_args_is_help=True
)
app.add_typer(baseline, name="baseline")

NodeOption = Annotated[str, typer.Option(help="The node's id.")]
PersonOption = Annotated[
    str, typer.Option("--by", default_factory=getpass.getuser, show_default="your login", help="For the record.")
]
ReasonOption = Annotated[str, typer.Option(help="Why, for the record.")]
OutOption = Annotated[Path, typer.Option(help="The bundle to write (.swm).")]


def _plan(
    decision: Annotated[float, typer.Option(help="Seconds of signal behind each score.")] = Plan.decision_s,
    size: Annotated[float | None, typer.Option(help="The share of parameters to keep.")] = None,
) -> Plan:
    return Plan(features=FeatureChoice(), decision_s=decision, pruning=Pruning(size=size))


@app.command()
def record(
    node: NodeOption,
    site: SiteOption,
    by: PersonOption,
    minutes: Annotated[float, typer.Option(min=0, help="How much signal in all. 0 stops a recording.")] = 120,
    per_hour: Annotated[float, typer.Option(min=1, max=60, help="Minutes of every hour; 60 is one stretch.")] = 60,
    hub: HubOption = None,
) -> None:
    """Have a node send raw signal to the hub, for `build --node`. An offline node starts when it returns."""
    _note(site, hub, node, {"action": "record", "person": by, "minutes": minutes, "minutes_per_hour": per_hour})
    ordered = f"{node} will send {minutes:g} minutes over about {minutes / per_hour:.1f} hours."
    print(f"{ordered} `spanwatch baseline history` shows what has come." if minutes else f"{node} will stop recording.")


@app.command()
def maintenance(
    node: NodeOption,
    site: SiteOption,
    by: PersonOption,
    until: Annotated[str, typer.Option(help="A date and time (UTC unless it says), or `now` to end it.")],
    reason: ReasonOption = "",
    hub: HubOption = None,
) -> None:
    """Open no alerts for a node during works. It goes on reporting, and an alarm that outlasts them is raised."""
    moment = time.time() if (ending := until.strip().lower() == "now") else _unix_time(until)
    _note(site, hub, node, {"action": "maintenance", "person": by, "reason": reason, "until": moment})
    print(f"{node} is out of maintenance." if ending else f"{node} is in maintenance until {_spell(moment)} UTC.")


@baseline.command()
@option_groups(reading=groups.read_options, plan=_plan)
def extend(
    node: NodeOption,
    site: SiteOption,
    out: OutOption,
    by: PersonOption,
    reading: ReadOptions,
    plan: Plan,
    earlier: Annotated[list[Path] | None, typer.Argument(help="Files that the present model was built from.")] = None,
    reason: ReasonOption = "",
    hub: HubOption = None,
    seed: SeedOption = 0,
    as_json: JsonFlag = False,
) -> None:
    """Build a model from all that a node has recorded and sampled, leaving alarms and maintenance out."""
    recordings = open_recordings(earlier, reading) if earlier else []
    _renew(site, hub, node, out, plan, seed, as_json, person=by, reason=reason, earlier=recordings)


@baseline.command()
@option_groups(plan=_plan)
def replace(
    node: NodeOption,
    site: SiteOption,
    out: OutOption,
    by: PersonOption,
    reason: ReasonOption,
    since: Annotated[str, typer.Option(help="When the repair or the new sensor was done (UTC unless it says).")],
    plan: Plan,
    hub: HubOption = None,
    seed: SeedOption = 0,
    as_json: JsonFlag = False,
) -> None:
    """Start a new baseline after a repair or a new sensor. Earlier signal is never used again."""
    _renew(site, hub, node, out, plan, seed, as_json, person=by, reason=reason, replacing_since=_unix_time(since))


@baseline.command()
def history(node: NodeOption, site: SiteOption, hub: HubOption = None, as_json: JsonFlag = False) -> None:
    """Show who recorded, quieted, extended or replaced what, and how much raw signal the hub holds."""
    with closing(_hub(site, hub)) as client:
        deeds, captures = (
            client.get(f"/api/nodes/{check_name(node, 'node')}/{part}") for part in ("history", "captures")
        )
    minutes = {each["cause"]: 0.0 for each in captures}
    for capture in captures:
        minutes[capture["cause"]] += capture["seconds"] / 60
    if as_json:
        print_json({"history": deeds, "signal_minutes": minutes})
        return
    rows = (
        [
            _spell(d["time"]),
            d["action"],
            d["person"],
            f"{d['minutes']:g}" if d["action"] == "record" else "",
            _spell(d["since"]),
            _spell(d["until"]),
            d["model_id"],
            d["reason"],
        ]
        for d in deeds
    )
    print_table(["when (UTC)", "action", "by", "minutes", "since", "until", "model", "reason"], rows)
    print(
        "\nSignal held: " + (", ".join(f"{amount:.1f} min of {cause}" for cause, amount in minutes.items()) or "none")
    )


def _renew(site: Path, hub: str | None, node: str, out: Path, plan: Plan, seed: int, as_json: bool, **how: Any) -> None:
    from spanwatch_host.building.summary import in_words, summarise
    from spanwatch_host.fleet.baselines import renew_baseline

    groups.check_output(out, [".swm"])
    with closing(_hub(site, hub)) as client:
        figures = summarise(
            renew_baseline(client, node, out, plan, np.random.default_rng(seed), progress=progress, **how)
        )
    print_json(figures) if as_json else print_facts(in_words(figures))
    progress(f"Wrote {out}. Nothing changes until you run: spanwatch flash {out} --site {site}")


def _note(site: Path, hub: str | None, node: str, deed: dict[str, object]) -> None:
    with closing(_hub(site, hub)) as client:
        client.post(f"/api/nodes/{check_name(node, 'node')}/history", deed)


def _unix_time(text: str) -> float:
    try:
        moment = groups.parse_moment(text)
    except ValueError as error:
        raise InputError(f"{text!r} is not a date. Write it as 2027-05-01 or 2027-05-01T18:00+02:00.") from error
    return utc_seconds(moment)


def _spell(moment: float | None) -> str:
    return "" if moment is None else f"{datetime.fromtimestamp(moment, UTC):%Y-%m-%d %H:%M}"
