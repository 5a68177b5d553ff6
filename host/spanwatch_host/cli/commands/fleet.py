"""`spanwatch site`, `enroll`, `revoke`, `nodes` and `flash`."""

import shlex
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from spanwatch_host.cli.output import JsonFlag, print_json, print_table, progress
from spanwatch_host.cli.site_options import (
    HubOption,
    NodeArgument,
    PositionOption,
    SiteOption,
    SpanOption,
    connect,
    site_at,
)
from spanwatch_host.reporting.wording import ago
from spanwatch_shared.errors import InputError

if TYPE_CHECKING:
    from spanwatch_host.site.flashes import Flash
    from spanwatch_host.site.folder import Site

app = typer.Typer()
site_commands = typer.Typer(
    help="Set up a site's certificates, keys and broker.", no_args_is_help=True
)
app.add_typer(site_commands, name="site")

SiteArgument = Annotated[Path, typer.Argument(help="The site's folder.")]
_ADDRESS = (
    "The host name or IP address by which nodes reach the broker. Repeat it for further names."
)


@site_commands.command("init")
def init_site(
    folder: SiteArgument,
    address: Annotated[list[str], typer.Option(help=_ADDRESS)],
    name: Annotated[
        str | None, typer.Option(help="The site's name in topics; otherwise 'default'.")
    ] = None,
    mqtt_port: Annotated[int, typer.Option(min=1, max=65535, help="Mosquitto's TLS port.")] = 8883,
) -> None:
    """Make the CA, the broker's certificate, the keys and the Mosquitto config."""
    from spanwatch_host.site import enrolment, mosquitto

    site = site_at(folder)
    enrolment.init_site(site, address, name=name, mqtt_port=mqtt_port)
    where = shlex.quote(str(folder))
    print("The site is ready. Start its broker and its hub, and enrol a node:")
    print(f"  mosquitto -c {shlex.quote(str(mosquitto.config_file(site)))}")
    print(f"  spanwatch hub --site {where}")
    print(f"  spanwatch enroll NODE --site {where} --structure ID")


@site_commands.command()
def renew(
    folder: SiteArgument, address: Annotated[list[str] | None, typer.Option(help=_ADDRESS)] = None
) -> None:
    """Renew the certificate of the broker and the hub. Nodes need no change."""
    from spanwatch_host.site import certificates, enrolment

    site = site_at(folder)
    enrolment.renew(site, address or ())
    print(
        f"The certificate now lasts until {certificates.expiry(site).date()}. Restart a hub that serves HTTPS."
    )
    if address:
        print("Restart Mosquitto too: a reload does not change the address that it listens on.")
    _reload_broker(site)


@site_commands.command()
def workstation(
    folder: SiteArgument, out: Annotated[Path, typer.Option(help="A new folder.")]
) -> None:
    """Move the signing key off the hub, into a folder that a workstation uses as its --site."""
    from spanwatch_host.site.enrolment import hand_to_workstation

    hand_to_workstation(site_at(folder), out)
    print(
        f"Move {out} to the workstation, and back it up: it holds the only copy of the signing key."
    )


@app.command()
def enroll(
    node: NodeArgument,
    site: SiteOption,
    structure: Annotated[
        str | None, typer.Option(help="The id of the structure that the node is on.")
    ] = None,
    position: PositionOption = None,
    span: SpanOption = None,
    out: Annotated[
        Path | None, typer.Option(help="Folder to write; by default SITE/nodes/NODE.")
    ] = None,
    replace: Annotated[
        bool,
        typer.Option(
            "--replace",
            help="New hardware takes over this id and its history; the old is shut out.",
        ),
    ] = False,
) -> None:
    """Give a node an account, and write the folder that it needs."""
    from spanwatch_host.site import enrolment

    folder = enrolment.enroll(
        site_at(site), node, structure, out=out, replacing=replace, position_m=position, span=span
    )
    print(
        f"Copy {folder} to the node, name its sensor in node.toml, and run: spanwatch-node check --config node.toml"
    )
    config = shlex.quote(str(folder / "node.toml"))
    print(f"Or, for a logger's folder of files, run: spanwatch follow FOLDER --config {config}")
    _reload_broker(site_at(site))


@app.command()
def revoke(node: NodeArgument, site: SiteOption) -> None:
    """Shut a node out of the broker and the hub. Its history stays."""
    from spanwatch_host.site import enrolment

    enrolled = node in site_at(site).settings().nodes
    if not enrolled:
        with connect(site, None) as client:
            client.get(f"/api/nodes/{node}")
    enrolment.revoke(site_at(site), node)
    print(f"{node} is revoked. `spanwatch enroll {node} --replace` lets it back in.")
    _reload_broker(site_at(site))


@app.command()
def nodes(site: SiteOption, hub: HubOption = None, json: JsonFlag = False) -> None:
    """List the fleet, worst first."""
    with connect(site, hub) as client:
        fleet = client.get("/api/nodes")
    if json:
        print_json(fleet)
    elif not fleet:
        print("No node is enrolled or has reported yet. `spanwatch enroll` adds one.")
    else:
        header = [
            "node",
            "structure",
            "state",
            "score",
            "open alerts",
            "judged",
            "heard",
            "model",
            "engine",
            "backlog",
            "clock",
        ]
        print_table(header, map(_node_row, fleet))


@app.command()
def flash(
    site: SiteOption,
    bundles: Annotated[
        list[Path] | None, typer.Argument(help="By default each goes to the node that it names.")
    ] = None,
    hub: HubOption = None,
    node: Annotated[list[str] | None, typer.Option(help="The nodes to flash.")] = None,
    rollback: Annotated[
        bool, typer.Option("--rollback", help="Go back to the model before the last flash.")
    ] = False,
    force: Annotated[
        bool, typer.Option("--force", help="Flash a bundle that was built for another node.")
    ] = False,
    timeout: Annotated[
        float, typer.Option(min=0, help="Stop watching after this many seconds without news.")
    ] = 60,
    json: JsonFlag = False,
) -> None:
    """Sign models and send them to nodes. With many, one is tried first. An offline node gets its own on return."""
    from spanwatch_host.site import flashing

    names = [name.strip() for group in node or () for name in group.split(",")]
    paths = bundles or []
    if names:  # In `--node a b c`, the parser takes b and c for bundles.
        names += [str(path) for path in paths if path.suffix != ".swm" and not path.is_file()]
        paths = [path for path in paths if path.suffix == ".swm" or path.is_file()]
    if rollback == bool(paths) or (rollback and not names):
        raise InputError("Name the bundles to flash, or pass --rollback with --node and no bundle.")
    plan = flashing.match_bundles(paths, names, force=force) if paths else {}
    with connect(site, hub) as client:
        if rollback:
            rollout = flashing.roll_back(site_at(site), client, names)
        else:
            rollout = flashing.flash(site_at(site), client, plan, force=force)
        told: dict[str, str] = {}

        def tell(each: "Flash") -> None:
            if each.state.pending and told.get(each.order.node) != (news := _outcome(each)):
                told[each.order.node] = news
                progress(f"{each.order.node}: {news}")

        results = flashing.follow(client, rollout, timeout, tell)
    if json:
        print_json(
            [
                {"node": each.order.node, "state": each.state, "reason": _outcome(each)}
                for each in results
            ]
        )
    else:
        print_table(
            ["node", "result", "detail"],
            ([each.order.node, each.state, _outcome(each)] for each in results),
        )
    if any(each.state != "done" and (each.online or not each.state.pending) for each in results):
        raise typer.Exit(1)


def _outcome(flash: "Flash") -> str:
    if not flash.state.pending:
        return flash.reason or f"{_model(flash)} is running."
    if not flash.online:
        return "Offline, or between runs of cron; it gets the flash when it returns."
    if flash.state == "waiting":
        return "Waiting for its turn."
    if flash.sent_bytes >= flash.order.size:
        return "Sent; waiting for the node's verdict."
    return f"{flash.sent_bytes * 4 // flash.order.size * 25}% sent."


def _model(flash: "Flash") -> str:
    return f"Model {flash.order.sha256[:12]}" if flash.order.sha256 else "The model in its config"


def _node_row(node: dict[str, Any]) -> list[object]:
    status = node["status"]
    return [
        node["id"],
        node["structure"],
        node["state"].replace("_", " "),
        "" if node["score"] is None else f"{node['score']:.2f}",
        f"{node['open_alerts']}, ALARM" if node["in_alarm"] else node["open_alerts"] or "",
        ago(node["verdict_time"]),
        ago(node["last_seen"]),
        *(status.get(name) for name in ("model_id", "engine", "backlog", "clock")),
    ]


def _reload_broker(site: "Site") -> None:
    from spanwatch_host.site import mosquitto

    if site.settings().addresses and not mosquitto.reload(site):
        progress("If the site's Mosquitto is running, reload it (SIGHUP) for this to take effect.")
