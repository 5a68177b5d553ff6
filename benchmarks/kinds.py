"""The defaults on many structures. Each folder holds baseline/, healthy/, damaged/ and a truth.json with `hertz`."""

import argparse
import json
from pathlib import Path

import numpy as np

import spanwatch as sw

TRUE_WITHIN = 0.02


def measure(folder, **reading):
    model = sw.fit(folder / "baseline", **reading)
    true_hz = np.array(json.loads((folder / "truth.json").read_text())["hertz"])
    errors = np.abs(model.modes["frequency_hz"].to_numpy()[:, None] / true_hz - 1)
    healthy, damaged = (
        model.score(folder / part, **reading).dropna(subset="score")
        for part in ("healthy", "damaged")
    )
    return {
        "modes tracked": np.mean(errors.min(axis=0) < TRUE_WITHIN),
        "first mode's error": errors[:, 0].min(),
        "worst mode's error": errors.min(axis=1).max(),
        "healthy: healthy": (healthy["state"] == "healthy").mean(),
        "healthy: alarm": (healthy["state"] == "alarm").mean(),
        "damaged: alarm": (damaged["state"] == "alarm").mean(),
    }


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folders", type=Path, nargs="+")
    parser.add_argument("--rate", type=float, default=100)
    options = parser.parse_args()
    for folder in options.folders:
        figures = measure(folder, rate_hz=options.rate, unit="m/s2")
        print(folder, *(f"{name} {value:.2%};" for name, value in figures.items()), flush=True)


if __name__ == "__main__":
    main()
