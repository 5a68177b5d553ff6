"""Starting a node with its past: `spanwatch load`."""

import csv
import io
import logging
import shlex
from collections import Counter
from datetime import datetime
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from spanwatch_host.building.plan import Plan
from spanwatch_host.cli.flags import with_flags
from spanwatch_host.cli.model_options import Decision, FrostOption
from spanwatch_host.cli.option_groups import option_groups
from spanwatch_host.cli.output import SeedOption, print_facts, progress
from spanwatch_host.cli.reading_options import read_options
from spanwatch_host.cli.site_options import HubOption, SiteOption, connect, site_at
from spanwatch_host.reading.times import parse_moment
from spanwatch_host.recordings import ReadOptions
from spanwatch_host.reporting.wording import STATES, ago, kind_in_words
from spanwatch_shared.errors import InputError

if TYPE_CHECKING:
    from spanwatch_host.site.client import HubClient

app = typer.Typer()


@app.command()
@option_groups(reading=read_options)
def load(
    folder: Annotated[Path, typer.Argument(help="The logger's folder, with its years of files.")],
    config: Annotated[Path, typer.Option(help="The node.toml that enroll wrote.")],
    site: SiteOption,
    reading: ReadOptions,
    healthy_until: Annotated[
        datetime | None,
        typer.Option(
            parser=parse_moment,
            metavar="DATE",
            help="Build the baseline from the files before this time (UTC).",
        ),
    ] = None,
    model: Annotated[
        Path | None, typer.Option(help="A bundle that is built already, in place of that.")
    ] = None,
    hub: HubOption = None,
    decision: Decision = Plan.decision_s,
    frost: FrostOption = None,
    seed: SeedOption = 0,
) -> None:
    """Start a node from a logger's archive: build and flash its model, and put its past on the hub."""
    from spanwatch_host.following.archive import HealthyYears, load_archive

    baseline: HealthyYears | Path
    if healthy_until and not model:
        baseline = HealthyYears(healthy_until, Plan(decision_s=decision).with_frost(frost), seed)
    elif model and not healthy_until:
        baseline = model
    else:
        raise InputError(
            "Give either --healthy-until DATE, up to which the structure was sound, or --model."
        )
    logging.basicConfig(level=logging.WARNING, format="%(message)s", force=True)
    # The log has no dates, so an old alarm would read as new there. The hub has them all.
    logging.getLogger("spanwatch_edge.uplink.sender").setLevel(logging.ERROR)
    with connect(site, hub) as client:
        node = load_archive(
            folder,
            config,
            reading,
            baseline,
            site=site_at(site),
            hub=client,
            progress=progress,
            reword=partial(with_flags, app=app),
        )
        print_facts(_outcome(client, node))
    command = shlex.join(["spanwatch", "follow", str(folder), "--config", str(config)])
    progress(f"To go on with the new files, run this with the same reading options: {command}")


def _outcome(client: "HubClient", name: str) -> list[tuple[str, str]]:
    node = client.get(f"/api/nodes/{name}")
    # As CSV the list is whole, however long.
    listing = client.text(f"/api/alerts?node={name}&closed=true&format=csv")
    alerts = csv.DictReader(io.StringIO(listing))
    past = Counter(kind_in_words(each["kind"]) for each in alerts if each["closed"])
    counts = ", ".join(f"{kind} {count:,}" for kind, count in past.most_common())
    return [
        ("State", f"{STATES[node['state']].name}. {node['why']}".strip()),
        ("Judged", ago(node["verdict_time"])),
        ("Past alerts", counts or "none"),
    ]
