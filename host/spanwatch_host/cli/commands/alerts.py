"""`spanwatch alerts`."""

from typing import Annotated, Any

import typer

from spanwatch_host.cli.output import JsonFlag, print_json, print_table, progress
from spanwatch_host.cli.site_options import HubOption, SiteOption, connect
from spanwatch_host.reporting.wording import ago, states_in_words
from spanwatch_shared.errors import InputError

app = typer.Typer()

_ALL = 2**31 - 1


def _some(purpose: str) -> Any:
    return typer.Option(metavar="N[,N...]", help=purpose)


@app.command(context_settings={"allow_extra_args": True})
def alerts(
    context: typer.Context,
    site: SiteOption,
    hub: HubOption = None,
    close: Annotated[
        list[str] | None, _some("Close these alerts; needs --by and --reason.")
    ] = None,
    acknowledge: Annotated[list[str] | None, _some("End the repeats of these alerts.")] = None,
    shelve: Annotated[list[str] | None, _some("Put these alerts off; needs --until.")] = None,
    until: Annotated[
        str | None, typer.Option(help="The last day, or a time (the site's unless it says).")
    ] = None,
    by: Annotated[str, typer.Option(help="Who does it.")] = "",
    reason: Annotated[str, typer.Option(help="Why, for the log.")] = "",
    force: Annotated[
        bool, typer.Option("--force", help="Even if another person has shelved them.")
    ] = False,
    json: JsonFlag = False,
) -> None:
    """List the open alerts, or acknowledge, shelve or close some."""
    given = {"close": close, "acknowledge": acknowledge, "shelve": shelve}
    if (
        context.args and sum(map(bool, given.values())) != 1
    ):  # The parser leaves 8 and 9 of `--close 7 8 9` over.
        raise InputError(
            f"It is not clear what to do with {context.args[0]}. Write, for example, --close 7,8."
        )
    actions = {
        action: _numbers([*words, *context.args]) for action, words in given.items() if words
    }
    if actions and not (by.strip() and reason.strip()):
        raise InputError(
            "Handling an alert takes a name and a reason. Give them with --by and --reason."
        )
    if (shelve is None) != (until is None):
        raise InputError("--shelve and --until go together.")
    with connect(site, hub) as client:
        for action, numbers in actions.items():
            versions = (
                {each["id"]: each["version"] for each in client.get("/api/alerts", limit=_ALL)}
                if force
                else {}
            )
            handling = {
                "alerts": numbers,
                "person": by,
                "reason": reason,
                "until": until,
                "versions": versions,
            }
            progress(client.post(f"/api/alerts/{action}", handling)["message"])
        found = client.get("/api/alerts", limit=_ALL)
    if json:
        print_json(found)
    elif not found:
        print("No alert is open.")
    else:
        print_table(
            ["alert", "node", "severity", "kind", "opened", "status", "message"], map(_row, found)
        )


def _numbers(groups: list[str]) -> list[int]:
    words = " ".join(groups).replace(",", " ").split()
    if wrong := [word for word in words if not word.isdecimal() or len(word) > 10]:
        raise InputError(f"{wrong[0]!r} is not an alert's number. `spanwatch alerts` lists them.")
    return list(map(int, words))


def _row(alert: dict[str, Any]) -> list[object]:
    what = [alert[name] for name in ("id", "node", "severity", "kind")]
    status = "new" if alert["status"] == "new" else f"{alert['status']} by {alert['handled_by']}"
    return [*what, ago(alert["occurred"]), status, states_in_words(alert["message"])]
