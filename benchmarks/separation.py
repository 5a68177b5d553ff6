"""What pruning does to a detector: default `prune` on a real fan, and the search against its rivals on Z24.

No real anomaly is shown to the pruning, but for 100 of them under the method `shown`.
"""

import argparse
import time
from pathlib import Path

import numpy as np

from benchmarks import z24
from spanwatch_host.building.plan import Plan
from spanwatch_host.building.preparation import prepare
from spanwatch_host.networks.own_inputs import OwnModel
from spanwatch_host.networks.pruning import Pruning, prune_and_fine_tune
from spanwatch_host.networks.pruning.all_layers import Budget, greedy_refit
from spanwatch_host.networks.pruning.criteria import keep_by
from spanwatch_host.networks.pruning.detector import plan_trial, prune_to_detect
from spanwatch_host.networks.pruning.masks import rebuild
from spanwatch_host.networks.pruning.own_models import prune_own_model
from spanwatch_host.networks.pruning.refit import Refitter
from spanwatch_host.networks.separation import measure_separation
from spanwatch_host.networks.training.fit import Rows, Training, fit, train
from spanwatch_host.running.progress import silent

SPEEDS = ("low", "med", "high")
FAN_NETWORKS = {
    "128-16-128": Training(hidden=(128, 16, 128), activation="relu", epochs=40),
    "64-4-64, 8 epochs": Training(hidden=(64, 4, 64), activation="relu", epochs=8),
}


def fan_windows(folder, speed, weights):
    """Read one second of three axes from each file, less its mean."""
    files = sorted(Path(folder, f"fan_0_{speed}_{weights}_weight").glob("*.csv"))
    windows = np.array([np.loadtxt(file, delimiter=",")[:200] for file in files])
    return windows - windows.mean(axis=1, keepdims=True)


def log_spectra(windows):
    tapered = windows * np.hanning(windows.shape[1])[:, None]
    return np.log(np.abs(np.fft.rfft(tapered, axis=1))[:, 1:] + 1e-4)


def fan_case(healthy, anomalous, training, seed, methods):
    """Train on 70% of the healthy windows, and test on the rest. Return the AUC and size of each way to prune."""
    rng = np.random.default_rng(seed)
    given, unseen = np.split(rng.permutation(healthy), [int(0.7 * len(healthy))])
    shown, anomalous = np.split(rng.permutation(anomalous), [100])
    mean = given.mean(axis=(0, 1))
    deviation = given.std(axis=(0, 1))
    given, unseen, shown, anomalous = (
        ((each - mean) / deviation).astype("f4").reshape(len(each), -1)
        for each in (given, unseen, shown, anomalous)
    )
    rows = Rows(*np.split(given, [int(0.8 * len(given))]))
    base = train(rows, training, rng)
    own = OwnModel(base, rows, base.parameter_count, base.loss(rows.validation))
    networks = {"base": base}
    ways = {"loss": {"aim": "loss"}, "default": {}, "shown": {"anomalous": shown}}
    for name, more in ways.items():
        if name not in methods:
            continue
        networks[name] = prune_own_model(own, Pruning(), np.random.default_rng(seed), **more)[0]
    return {
        name: (
            measure_separation(each, unseen, anomalous).auc,
            each.parameter_count / base.parameter_count,
        )
        for name, each in networks.items()
    }


def fan(folder, seeds, methods):
    speeds = {
        speed: [fan_windows(folder, speed, weights) for weights in (0, 1)] for speed in SPEEDS
    }
    speeds["all"] = [np.concatenate(each) for each in zip(*speeds.values(), strict=True)]
    cases = []
    for speed, windows in speeds.items():
        for inputs, features in (("waveform", np.asarray), ("spectrum", log_spectra)):
            for network, training in FAN_NETWORKS.items():
                for seed in seeds:
                    cases.append(fan_case(*map(features, windows), training, seed, methods))
                    found = "; ".join(
                        f"{name} {auc:.3f} at {size:.0%}" for name, (auc, size) in cases[-1].items()
                    )
                    print(f"{speed}, {inputs}, {network}: {found}", flush=True)
    for name in list(cases[0])[1:]:
        lost = np.array([case["base"][0] - case[name][0] for case in cases])
        print(
            f"AUC lost, {name}: mean {lost.mean():.3f}, most {lost.max():.3f}, "
            f"over 0.02 in {np.sum(lost > 0.02)} of {len(lost)}"
        )


def rivals(base, rows, size, rng):
    """Yield each method's name and network. All get the same fine-tuning."""
    settings = Pruning(size=size)
    budget = Budget(base, size)
    masks = [
        keep_by("l2", base, index, width, rng) for index, width in enumerate(budget.even_widths())
    ]
    yield "magnitude", fit(rebuild(base, masks), rows, settings.fine_tuning, rng)
    greedy = greedy_refit(Refitter(base, rows.training), budget)
    yield "greedy", fit(greedy, rows, settings.fine_tuning, rng)
    yield "search by loss", prune_and_fine_tune(base, rows, settings, rng).network
    detection_rows = plan_trial(rows, None, rng).rows
    yield (
        "search by separation",
        prune_to_detect(base, detection_rows, settings, rng, silent).network,
    )


def bridge(folder, seeds):
    """Print the AUC of single rows of features, as the mean of the main protocol's folds."""
    found = {}
    for trial in z24.main_protocol(z24.load(folder)):
        for seed in seeds:
            rng = np.random.default_rng(seed)
            prepared = prepare(trial.training, Plan(), rng)
            healthy = prepared.rows_of(trial.healthy)
            damaged = prepared.rows_of(trial.damaged)
            base = train(prepared.rows, Training(), rng)
            networks = {"unpruned": base}
            for size in (0.08, 0.02):
                networks |= {
                    f"{size:.0%}, {name}": each
                    for name, each in rivals(base, prepared.rows, size, rng)
                }
            for name, network in networks.items():
                found.setdefault(name, []).append(measure_separation(network, healthy, damaged).auc)
        print(
            trial.name, {name: round(values[-1], 3) for name, values in found.items()}, flush=True
        )
    for name, values in found.items():
        print(f"{name:28}{np.mean(values):.3f}  ({', '.join(f'{value:.3f}' for value in values)})")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", choices=["fan", "z24"])
    parser.add_argument(
        "folder",
        help="datasets/ceiling-fan of ShawnHymel/tinyml-example-anomaly-detection, or Z24's folder",
    )
    parser.add_argument("--seeds", type=int, nargs="+", default=[0])
    parser.add_argument(
        "--methods", nargs="+", default=["loss", "default", "shown"], help="for the fan"
    )
    options = parser.parse_args()
    if options.part == "fan":
        fan(options.folder, options.seeds, options.methods)
    else:
        bridge(options.folder, options.seeds)
    print(f"{time.process_time():.0f} s of CPU")


if __name__ == "__main__":
    main()
