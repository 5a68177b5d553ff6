"""The whole product on a simulated bridge, by the commands that users run."""

import math
import os
import shlex
import shutil
import signal
import sys
import time
import webbrowser
from contextlib import suppress
from pathlib import Path

from spanwatch_host.demo.bridge import BRIDGE, DAMAGE, DAMAGED_SPAN, NODES
from spanwatch_host.demo.fleet import DAMAGED_MINUTES, HEALTHY_MINUTES, SITE, Fleet, run_command
from spanwatch_host.demo.history import simulate_history
from spanwatch_host.running.libraries import require
from spanwatch_host.running.progress import Progress
from spanwatch_host.site.folder import Site
from spanwatch_shared.bundle import load_bundle, save_bundle
from spanwatch_shared.errors import InputError

HISTORY_DAYS = 90
_SHOWN_EVERY = 10


def run_demo(folder: Path, progress: Progress, *, stay: bool = False) -> None:
    require("tensorflow", "keras")
    if folder.is_dir() and any(folder.iterdir()) and not (folder / SITE).is_dir():
        raise InputError(
            f"{folder} holds files that the demo did not write. Name a new folder with `folder`."
        )
    (folder / SITE).mkdir(mode=0o700, parents=True, exist_ok=True)
    damaged = f"span-{DAMAGED_SPAN}"
    at = f"--position {NODES[damaged]:g} --minutes 45"
    for command in (
        *(
            f"simulate --out recordings/{name}/baseline.csv --position {place:g}"
            for name, place in NODES.items()
        ),
        f"simulate --out healthy.csv {at} --seed 1",
        f"simulate --out damaged.csv {at} --seed 2 --damage {DAMAGE} --span {DAMAGED_SPAN}",
        "fleet build recordings --out models",
        f"evaluate models/{damaged}.swm --healthy healthy.csv --damaged damaged.csv --report report.html",
    ):
        run_command(command, folder, progress)
    progress(f"\nOne model's evaluation: {(folder / 'report.html').resolve().as_uri()}")
    show_fleet(folder, progress, stay=stay)


def show_fleet(
    folder: Path, progress: Progress, *, stay: bool = False, days: int = HISTORY_DAYS
) -> None:
    """Start a hub on `days` of history and the bridge's nodes, flash them, damage one span, and wait until it is named.

    The folder must hold their `models`. With `stay`, they then run on in real time behind the dashboard, until Ctrl-C.
    """
    replay_start = round(time.time()) - 60 * (HEALTHY_MINUTES + DAMAGED_MINUTES)
    progress(
        f"\nSimulating {days} days of the bridge's past, with a crack that was found and repaired."
    )
    _write_history(folder, replay_start, days)
    with Fleet(folder, progress) as fleet:
        fleet.start_hub()
        run_command("forecast simulate --out inventory.csv --bridges 200", folder, progress)
        run_command(f"inspections import inventory.csv --site {SITE} --no-wait", folder, progress)
        run_command(
            f"flash {' '.join(f'extended/{name}.swm' for name in NODES)} --site {SITE}",
            folder,
            progress,
        )
        fleet.take_flashes()
        progress("\nThe nodes now replay the last hours' traffic, faster than it passed.")
        fleet.replay(replay_start)
        _show_replay(fleet, replay_start, progress)
        fleet.wait_until(lambda: bool(fleet.hub.get("/api/structures")[0]["span"]))
        fleet.go_live()
        fleet.wait_until(lambda: not fleet.hub.get("/api/forecast")["fitting"], patience_s=math.inf)
        run_command(f"structure {BRIDGE} --site {SITE}", folder, progress)
        run_command(f"alerts --site {SITE}", folder, progress)
        progress("\nAll of this data is simulated.")
        if stay:
            _show_dashboard(fleet, progress)
    progress(
        f"To see the dashboard, with its open alert: spanwatch hub --site {shlex.quote(str(folder / SITE))}"
    )


def _write_history(folder: Path, end: float, days: int) -> None:
    """Make the site afresh, and save the models with which its history ends."""
    site = Site(folder / SITE)
    shutil.rmtree(site.folder, ignore_errors=True)
    models = {name: load_bundle(folder / "models" / f"{name}.swm") for name in NODES}
    history = simulate_history(site, models, seed=0, end=end, days=days, goes_live=True)
    for name, node in history.nodes.items():
        save_bundle(node.models[-1], folder / "extended" / f"{name}.swm")


def _show_replay(fleet: Fleet, start: float, progress: Progress) -> None:
    scores = {name: fleet.scores(name, start) for name in NODES}
    progress("Each node's score: 1 is the limit for watch, and 2 the limit for alarm.")
    for minute in range(_SHOWN_EVERY, HEALTHY_MINUTES + DAMAGED_MINUTES, _SHOWN_EVERY):
        shown = (f"{name} {scores[name].get(minute) or math.nan:.2f}" for name in NODES)
        progress(f"minute {minute:>3}   " + "   ".join(shown))
        if minute == HEALTHY_MINUTES:
            progress(f"Span {DAMAGED_SPAN} now loses {DAMAGE:.0%} of its stiffness at mid-span.")


def _show_dashboard(fleet: Fleet, progress: Progress) -> None:
    if sys.stderr.isatty():
        progress(f"The dashboard: {fleet.sign_in_link()}")
        has_screen = sys.platform in ("darwin", "win32") or {"DISPLAY", "WAYLAND_DISPLAY"} & set(
            os.environ
        )
        if has_screen:  # Never a text browser.
            webbrowser.open(fleet.sign_in_page().as_uri())
    else:
        progress(f"The dashboard: {fleet.hub.url}. Sign in with {SITE}/hub.token.")
    with suppress(KeyboardInterrupt):
        signal.signal(signal.SIGTERM, signal.default_int_handler)
        progress("Ctrl-C ends the demo.")
        fleet.wait_until(lambda: False, patience_s=math.inf)
