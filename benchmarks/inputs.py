"""Simulated inputs at each size. The recordings are triaxial, at 100 Hz, in CSV with timestamps."""

import numpy as np
import pandas as pd

from spanwatch_host.forecast import simulate_inspections, write_inspections
from spanwatch_host.recordings.writing import write_recording
from spanwatch_host.simulation import Beam, Damage, Scene, simulate

MINUTES = {"small": 40, "usual": 240, "tenfold": 2400}
BRIDGES = {"small": 200, "usual": 5000, "tenfold": 50_000}
FREQUENCY_ROWS = {"small": 720, "usual": 52_560, "tenfold": 525_600}
"""A month of hours, a year of ten-minute means, and ten such years."""
NODES = {"small": 1, "usual": 2, "tenfold": 20}
LAST_YEAR, UNTIL = 2024, 2040
_START = 1.7e9
_STUDY = """
title = "Timing"
models = [[64, 32, 64]]
spans.all = { files = ["baseline.csv"] }
healthy = { files = ["healthy.csv"] }
damaged = { files = ["damaged.csv"] }
training = { epochs = 10 }
evolution = { generations = 100 }
grids = [{ name = "Sizes", methods = ["ga", "l1"], proportions = [0.25, 0.5] }]
"""


def bridge_id(number, size):
    return f"SIM-{number:0{max(4, len(str(BRIDGES[size])))}}"


def write_inputs(folder, size):
    """Whatever of them `folder` lacks."""
    if (folder / "study.toml").exists():
        return
    minutes, damaged = MINUTES[size], Scene(beam=Beam(damage=Damage(0.3)))
    write_recording(simulate(Scene(), minutes, 0, start=_START), folder / "baseline.csv")
    write_recording(simulate(Scene(), minutes / 2, 1, start=_START + 1e6), folder / "healthy.csv")
    write_recording(simulate(damaged, minutes / 2, 2, start=_START + 2e6), folder / "damaged.csv")
    write_recording(simulate(Scene(), minutes, 0), folder / "baseline.npy")
    for number in range(NODES[size]):
        write_recording(
            simulate(Scene(), 30, 10 + number), folder / "nodes" / f"node-{number}" / "healthy.csv"
        )
    write_inspections(
        simulate_inspections(BRIDGES[size], last_year=LAST_YEAR), folder / "inventory.csv"
    )
    frequency_table(FREQUENCY_ROWS[size]).to_csv(
        folder / "frequencies.csv", index=False, float_format="%.5g"
    )
    (folder / "study.toml").write_text(_STUDY)


def frequency_table(rows, step="10min"):
    rng = np.random.default_rng(0)
    celsius = 10 + 12 * np.sin(np.linspace(0, 2 * np.pi, rows)) + rng.normal(0, 2, rows)
    modes = {
        f"f{at} (Hz)": hz * rng.normal(1 - 0.001 * celsius, 0.002)
        for at, hz in enumerate((3.9, 5, 9.8, 10.3), 1)
    }
    return pd.DataFrame(
        {"time": pd.date_range("2015", periods=rows, freq=step), "temperature": celsius, **modes}
    )
