"""`spanwatch structure` and `limit`: a structure's one verdict, and an owner's own limits."""

from getpass import getuser
from typing import Annotated, Any

import typer

from spanwatch_host.cli.output import JsonFlag, print_json, print_table
from spanwatch_host.cli.site_options import HubOption, NodeOption, ReasonOption, SiteOption, connect
from spanwatch_shared.errors import InputError
from spanwatch_shared.protocol.topics import check_name

app = typer.Typer()
_Person = Annotated[
    str, typer.Option(help="For the record of a change.", show_default="your login")
]


@app.command()
def structure(
    site: SiteOption,
    id: Annotated[
        str | None, typer.Argument(help="Without it, list every structure.", show_default=False)
    ] = None,
    since: Annotated[
        str, typer.Option(help="The date to compare with.", show_default="30 days ago")
    ] = "",
    relearn: Annotated[
        bool,
        typer.Option(
            "--relearn",
            help="Learn its amplitude ratios afresh from now, as after moving a sensor.",
        ),
    ] = False,
    by: _Person = "",
    reason: ReasonOption = "",
    hub: HubOption = None,
    json: JsonFlag = False,
) -> None:
    """Show a structure's verdict, the likely place of a change, and its modes."""
    if id is None and (since or relearn):
        raise InputError("Name the structure: spanwatch structure ID ...")
    if relearn and not reason.strip():
        raise InputError(
            "Relearning takes the structure as healthy from now on. Say why, with --reason."
        )
    with connect(site, hub) as client:
        found = (
            client.get("/api/structures")
            if id is None
            else client.get("/api/structure", id=id, since=since)
        )
        for sensor in found["sensors"] if relearn else ():
            client.post(
                f"/api/nodes/{sensor['id']}/history",
                {"action": "relearn", "person": by or getuser(), "reason": reason},
            )
    if relearn:
        print(
            f"The amplitude ratios of {id} will be learnt afresh. They name a place again in two hours."
        )
    elif json:
        print_json(found)
    elif id is None:
        print_table(
            ["structure", "state", "why"],
            ([each["id"], each["state"], each["why"]] for each in found),
        )
    else:
        _show(found)


@app.command()
def limit(
    node: NodeOption,
    site: SiteOption,
    measure: Annotated[
        str | None,
        typer.Argument(
            help="tilt (degrees), velocity (mm/s) or a column's title. Without it, list the limits."
        ),
    ] = None,
    above: Annotated[
        str, typer.Option(help="A number or, with --at-hz, one for each frequency: 5,15,20.")
    ] = "",
    at_hz: Annotated[
        str, typer.Option(help="For a velocity's limit that depends on its frequency: 10,50,100.")
    ] = "",
    below: Annotated[float | None, typer.Option(help="For a column, such as strain.")] = None,
    alarm: Annotated[
        bool, typer.Option("--alarm", help="Raise an alarm, and not a warning.")
    ] = False,
    remove: Annotated[bool, typer.Option("--remove", help="Take the limit away.")] = False,
    by: _Person = "",
    reason: ReasonOption = "",
    hub: HubOption = None,
) -> None:
    """Have the hub raise an alert when a node's tilt, peak particle velocity or other column passes a limit."""
    is_given = bool(above) or below is not None
    if is_given + remove != (measure is not None):
        raise InputError("Name a measure with either its limit (--above, --below) or --remove.")
    place = f"/api/nodes/{check_name(node, 'node')}/limits"
    values = {"above": _numbers(above), "at_hz": _numbers(at_hz), "below": below, "alarm": alarm}
    _numbers(str(below or 0))
    with connect(site, hub) as client:
        if measure is not None:
            print(
                client.post(
                    place,
                    {"measure": measure, "person": by or getuser(), "reason": reason, **values},
                )["message"]
            )
        elif found := client.get(place):
            print_table(["measure", "limit"], ([each["measure"], each["words"]] for each in found))
        else:
            print(f"{node} has no limit of your own.")


def _numbers(text: str) -> list[float]:
    try:
        numbers = [float(each) for each in text.split(",")] if text else []
        if not all(abs(each) < 1e100 for each in numbers):
            raise ValueError(text)
    except ValueError as error:
        raise InputError(
            f"{text!r} is not a number, or a list of them. Write 0.25, or 5,15,20."
        ) from error
    return numbers


def _show(found: dict[str, Any]) -> None:
    print(f"{found['id']}: {found['state']}. {found['why']}\n")
    rows = (
        [
            each["id"],
            each["state"],
            each["span"],
            _spelt(each["position_m"], "g"),
            _spelt(each["rise"], "+.1%"),
        ]
        for each in found["sensors"]
    )
    print_table(["node", "state", "span", "position (m)", "flexibility"], rows)
    if found["modes"]:
        print()
        figures = ("baseline_hz", "alarm_hz", "measured_hz", "first_hz", "last_hz")
        header = [
            "mode",
            "baseline (Hz)",
            "alarm under",
            "latest",
            "period's start",
            "period's end",
            "nodes",
        ]
        rows = (
            [
                mode["number"],
                *(_spelt(mode[name], "#.4g") for name in figures),
                ", ".join(mode["nodes"]),
            ]
            for mode in found["modes"]
        )
        print_table(header, rows)
    if found["ratios"]:
        print(f"\nFrom the period's start to its end: {found['ratios']}")


def _spelt(number: float | None, pattern: str) -> str:
    return "" if number is None else format(number, pattern)
