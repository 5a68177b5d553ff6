"""Both Z24 protocols: the default build beside PyOD's detectors on the same features and windows.

Needs `pip install pyod`, which Spanwatch itself does not use.
"""

import argparse
import warnings
from collections import defaultdict

import numpy as np
from pyod.models.copod import COPOD
from pyod.models.ecod import ECOD
from pyod.models.hbos import HBOS
from pyod.models.iforest import IForest
from pyod.models.knn import KNN
from pyod.models.lof import LOF
from pyod.models.ocsvm import OCSVM
from pyod.models.pca import PCA

from benchmarks import z24
from spanwatch_host.building.pipeline import make_bundle, smaller_network
from spanwatch_host.building.plan import Plan
from spanwatch_host.building.preparation import prepare
from spanwatch_host.evaluation.metrics import auc
from spanwatch_host.networks.training.fit import train
from spanwatch_shared.bundle.engines import open_engine
from spanwatch_shared.detector.assessment import window_score

DETECTORS = {
    "KNN": KNN,
    "LOF": LOF,
    "PCA": PCA,
    "OCSVM": OCSVM,
    "IForest": lambda: IForest(random_state=0),
    "HBOS": HBOS,
    "ECOD": ECOD,
    "COPOD": COPOD,
}


def measure(trial, plan):
    rng = np.random.default_rng(0)
    prepared = prepare(trial.training, plan, rng)
    base = train(prepared.rows, plan.training, rng)
    bundle = make_bundle(prepared, smaller_network(prepared, base, plan.pruning, rng)[0], base)
    engine, healthy = open_engine(bundle), prepared.healthy
    sides = [prepared.measure(each, overlapping=True) for each in (trial.healthy, trial.damaged)]
    tests, count = [reading for side in sides for reading in side], len(sides[0])

    def area(scores):
        return auc(*np.split(np.nan_to_num(np.asarray(scores, dtype=float)), [count]))

    yield (
        "Spanwatch",
        area([window_score(each, bundle, engine) for each in tests]),
    )
    # PyOD judges a window by its mean row, as we do, and learns from the held-out recordings too.
    known = [prepared.meter.measure(window) for window in healthy.windows(healthy.excerpts)]
    means, unknown = (
        np.array([prepared.inputs(reading).mean(axis=0) for reading in each])
        for each in (known, tests)
    )
    for name, detector in DETECTORS.items():
        for kind, inputs in (
            ("windows", means),
            ("rows", np.concatenate(list(vars(prepared.rows).values()))),
        ):
            yield (
                f"{name}, fitted on {kind}",
                area(detector().fit(inputs).decision_function(unknown)),
            )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("z24")
    parser.add_argument("--decision", type=float, default=Plan.decision_s)
    options = parser.parse_args()
    signals = z24.load(options.z24)
    warnings.simplefilter("ignore")
    for name, protocol in (
        ("Main protocol", z24.main_protocol),
        ("Unseen evening", z24.unseen_evening_protocol),
    ):
        areas = defaultdict(list)
        for trial in protocol(signals):
            for detector, value in measure(trial, Plan(decision_s=options.decision)):
                areas[detector].append(value)
        errors = {detector: 1 - np.mean(values) for detector, values in areas.items()}
        ours, ranked = errors.pop("Spanwatch"), sorted(errors, key=errors.get)
        print(
            f"{name}, {options.decision:g} s: AUC {1 - ours:.4f}; error {ours / errors[ranked[0]]:.2f} of the best's"
        )
        for detector in ranked:
            print(f"  {detector:30}{1 - errors[detector]:.4f}", flush=True)


if __name__ == "__main__":
    main()
