"""`build` and `score` on the Z24 bridge, and `build` on a simulated month, which takes 3 GB of disk."""

import argparse
import tempfile
from dataclasses import replace
from itertools import chain, repeat
from pathlib import Path

from benchmarks.timing import of_command
from spanwatch_host.recordings.writing import write_recording
from spanwatch_host.simulation import Scene, simulate
from tests.commands import SPANWATCH

_Z24_SECONDS = 152 * 655


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("z24", type=Path)
    z24 = parser.parse_args().z24
    with tempfile.TemporaryDirectory() as name:
        model, month, fold = (
            Path(name, "m.swm"),
            Path(name, "month.npy"),
            z24 / "0[128]/avt/*setup0[235689].mat",
        )
        print(
            "build, one fold:",
            of_command(SPANWATCH, "build", fold, "--channels", "R2L,R2T,R2V", "--out", model),
        )
        cost = of_command(
            SPANWATCH, "score", model, z24 / "*/avt", "--out", Path(name, "scores.csv"), repeats=3
        )
        print(f"score, all of Z24: {cost}, {_Z24_SECONDS / cost.wall_s:,.0f} times real time")
        day = simulate(Scene(), 1440, 0)
        blocks = list(day.blocks())
        write_recording(replace(day, blocks=lambda: chain.from_iterable(repeat(blocks, 30))), month)
        print(
            "build, 30 days:",
            of_command(SPANWATCH, "build", month, "--rate", 100, "--unit", "m/s2", "--out", model),
        )


if __name__ == "__main__":
    main()
