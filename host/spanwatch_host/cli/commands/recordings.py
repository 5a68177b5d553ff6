"""Making a recording: simulate, convert."""

from datetime import datetime
from pathlib import Path
from typing import Annotated

import typer

from spanwatch_host.cli.destinations import check_output
from spanwatch_host.cli.option_groups import option_groups
from spanwatch_host.cli.output import SeedOption, progress
from spanwatch_host.cli.reading_options import read_options
from spanwatch_host.reading.times import parse_moment, utc_seconds
from spanwatch_host.recordings import ReadOptions, open_recordings

app = typer.Typer()
_SIMULATED = rb""""time( \(s\))?","z\d* \(m/s2\)"|\x93NUMPY.{4}{'descr': '<f4', 'fortran_order': False, 'shape': \(\d+, \d"""
_CONVERTED = rb"\x93NUMPY.{4}{'descr': \[\('time \(s\)'"


@app.command()
def simulate(
    out: Annotated[Path, typer.Option(help="A .csv or, for the samples alone in m/s2, a .npy.")],
    minutes: Annotated[float, typer.Option(max=100_000, help="Its length.")] = 120,
    damage: Annotated[
        float,
        typer.Option(help="The share of stiffness lost in the middle of one span, such as 0.3."),
    ] = 0,
    span: Annotated[int, typer.Option(help="Which of the three spans is damaged.")] = 2,
    channels: Annotated[
        int, typer.Option(help="How many: z, y and x of one sensor after another.")
    ] = 3,
    position: Annotated[
        list[float] | None,
        typer.Option(help="A sensor's place on the 77 m deck. Repeat it for each sensor."),
    ] = None,
    rate: Annotated[float, typer.Option(min=1, max=10_000, help="Sample rate in Hz.")] = 100,
    first_mode: Annotated[
        float | None, typer.Option(min=0.1, help="In Hz, when healthy.", show_default="4.5")
    ] = None,
    noise: Annotated[float, typer.Option(min=0, help="The sensor's noise in µg/√Hz.")] = 1,
    start: Annotated[
        datetime | None,
        typer.Option(parser=parse_moment, metavar="DATE", help="Date the samples (UTC)."),
    ] = None,
    weather: Annotated[
        bool, typer.Option("--weather", help="Days, seasons and frost, with a temperature column.")
    ] = False,
    seed: SeedOption = 0,
) -> None:
    """Write a recording of a simulated three-span bridge under traffic."""
    from spanwatch_host import simulation
    from spanwatch_host.recordings.writing import write_recording

    check_output(out, [".csv", ".npy"], begins=_SIMULATED)
    beam = simulation.Beam(damage=simulation.Damage(damage, span) if damage else None)
    scene = simulation.Scene(
        beam=beam.tuned_to(first_mode) if first_mode else beam,
        channel_count=channels,
        places_m=tuple(position or ()),
        rate_hz=rate,
        noise_ug=noise,
        weather=weather,
    )
    time = None if start is None else utc_seconds(start)
    write_recording(simulation.simulate(scene, minutes, seed, start=time), out)
    progress(
        f"Wrote {out}: {minutes:g} simulated minutes of {', '.join(scene.channels)} at {rate:g} Hz, in m/s2"
    )


@app.command()
@option_groups(reading=read_options)
def convert(
    recordings: Annotated[
        list[Path], typer.Argument(help="Files, folders or globs.", show_default=False)
    ],
    out: Annotated[Path, typer.Option(help="The .npy to write.")],
    reading: ReadOptions,
) -> None:
    """Write recordings of any format as one file that a node can replay, with their names, dates and gaps."""
    from spanwatch_host.recordings.finding import find_files
    from spanwatch_host.recordings.writing import write_replay

    check_output(out, [".npy"], find_files(recordings), begins=_CONVERTED)
    found = open_recordings(recordings, reading)
    count = write_replay(found, out)
    progress(
        f"Wrote {out}: {count:,} samples of {', '.join(found[0].channels)} at {found[0].rate_hz:g} Hz"
    )
