"""`spanwatch notify`: who is told of alerts."""

from typing import Annotated

import typer

from spanwatch_host.cli.output import print_table
from spanwatch_host.cli.site_options import SiteOption, ask_secret, site_at
from spanwatch_shared.errors import InputError

app = typer.Typer()
group = typer.Typer(
    help="Send alerts by mail, chat or webhook. Run these on the hub's machine.",
    no_args_is_help=True,
)
app.add_typer(group, name="notify")


@group.command()
def add(
    site: SiteOption, label: Annotated[str, typer.Option(help="What to call it.")] = ""
) -> None:
    """Add a target. Its Apprise URL holds a password, so it is asked for, or read from standard input."""
    from spanwatch_host.hub.services.notifications import targets

    target = targets.add(site_at(site), ask_secret("Apprise URL"), label)
    print(f"Added {target.label}. Now run `spanwatch notify test`.")


@group.command()
def test(site: SiteOption) -> None:
    """Send every target a test. Until a message arrives, every page says that nobody is being notified."""
    from spanwatch_host.hub.services.notifications import targets

    trials = targets.try_all(site_at(site))
    print_table(
        ["target", "result"], ([each.target.label, each.problem or "Delivered."] for each in trials)
    )
    if any(each.problem for each in trials):
        raise typer.Exit(1)


@group.command("list")
def list_targets(site: SiteOption) -> None:
    """List the targets, without their URLs."""
    from spanwatch_host.hub.services.notifications import targets
    from spanwatch_host.reporting.wording import ago

    site_at(site).settings()  # A folder that is no site would pass for one without targets.
    found = targets.load(site_at(site))
    rows = ([number, each.label, ago(each.tested)] for number, each in enumerate(found.targets, 1))
    print_table(["number", "target", "tested"], rows)
    heartbeat = "on" if found.heartbeat_url else "off"
    print(
        f"An unacknowledged alarm is repeated every {found.repeat_minutes:g} minutes. The heartbeat is {heartbeat}."
    )


@group.command()
def remove(
    number: Annotated[str, typer.Argument(help="As `notify list` shows.")], site: SiteOption
) -> None:
    """Remove a target."""
    from spanwatch_host.hub.services.notifications import targets

    with targets.editing(site_at(site)) as found:
        if not number.isdecimal() or not 1 <= int(number) <= len(found.targets):
            raise InputError(
                f"There is no target {number}. `spanwatch notify list` shows their numbers."
            )
        print(f"Removed {found.targets.pop(int(number) - 1).label}.")


@group.command()
def repeat(
    minutes: Annotated[int, typer.Argument(min=1, max=7 * 24 * 60)], site: SiteOption
) -> None:
    """Set how often an unacknowledged alarm is repeated."""
    from spanwatch_host.hub.services.notifications import targets

    with targets.editing(site_at(site)) as found:
        found.repeat_minutes = minutes


@group.command()
def heartbeat(
    site: SiteOption, off: Annotated[bool, typer.Option("--off", help="End it.")] = False
) -> None:
    """Have the hub fetch a URL each minute while it is well, for a service that complains when that stops."""
    from spanwatch_host.hub.services.notifications import targets

    targets.set_heartbeat(site_at(site), "" if off else ask_secret("Heartbeat URL"))
    print(f"The heartbeat is {'off' if off else 'on'}.")
