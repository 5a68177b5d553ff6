"""Z24's protocols with the default settings, through the exported model; and what its network adds."""

import argparse
from collections import defaultdict

import numpy as np

from benchmarks import z24
from spanwatch_host.building.pipeline import make_bundle
from spanwatch_host.building.plan import Plan
from spanwatch_host.building.preparation import prepare
from spanwatch_host.evaluation.metrics import evaluate
from spanwatch_host.evaluation.scores import score
from spanwatch_host.networks.pruning import prune_and_fine_tune
from spanwatch_host.networks.training.fit import train
from spanwatch_host.workbench.controls import principal_components
from spanwatch_shared.bundle.engines import Engine

NO_NETWORK = Engine("none", lambda inputs: inputs * np.nan)


def models(training, plan, seed):
    """What `build` makes, and the same with principal components for its network."""
    rng = np.random.default_rng(seed)
    prepared = prepare(training, plan, rng)
    base = train(prepared.rows, plan.training, rng)
    network = prune_and_fine_tune(base, prepared.rows, plan.pruning, rng).network
    linear = principal_components(prepared.rows.training, network.parameter_count)
    return [make_bundle(prepared, each, base) for each in (network, linear)]


def alarm_share(bundle, recording):
    return np.mean(
        [each.report.state == "alarm" for each in score(bundle, [recording]) if each.report.score]
    )


def measure(trial, plan, seed, ablate):
    bundle, linear = models(trial.training, plan, seed)
    figures = evaluate(bundle, trial.healthy, trial.damaged).figures
    yield "AUC", figures["auc"]
    if ablate:
        yield "AUC with PCA", evaluate(linear, trial.healthy, trial.damaged).figures["auc"]
        yield (
            "AUC, no network",
            evaluate(bundle, trial.healthy, trial.damaged, NO_NETWORK).figures["auc"],
        )
    yield "damaged over 1", figures["deployed"]["detection_rate"]
    yield "healthy over 1", figures["deployed"]["false_alarm_rate"]
    yield "damaged in alarm", figures["alarm_share"]["damaged"]
    yield "healthy in alarm", figures["alarm_share"]["healthy"]
    if serious := [each for each in trial.damaged if each.name in z24.SERIOUS_STATES]:
        yield "serious caught", sum(alarm_share(bundle, each) >= 0.5 for each in serious)
    yield "TFLite KB", len(bundle.tflite) / 1000


def run(name, trials, decision_s, seeds, ablate=False):
    results = defaultdict(list)
    for trial in trials:
        for seed in range(seeds):
            for figure, value in measure(trial, Plan(decision_s=decision_s), seed, ablate):
                results[figure].append(value)
    print(f"{name}, {decision_s} s")
    for figure, values in results.items():
        each = ", ".join(f"{value:.3f}" for value in np.reshape(values, (-1, seeds)).mean(axis=1))
        print(f"  {figure:18}{np.mean(values):8.4f}  ({each})", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("z24", help="the folder that holds 01/avt to 17/avt")
    parser.add_argument("--seeds", type=int, default=1)
    parser.add_argument(
        "--noise", type=float, nargs="*", help="only the main protocol, with these µg/√Hz added"
    )
    options = parser.parse_args()
    for noise_ug in options.noise or []:
        signals = z24.load(options.z24, noise_ug=noise_ug)
        run(
            f"Main protocol with {noise_ug:g} µg/√Hz",
            z24.main_protocol(signals),
            300,
            options.seeds,
        )
    if not options.noise:
        signals = z24.load(options.z24)
        for decision_s in (60, 300):
            run("Main protocol", z24.main_protocol(signals), decision_s, options.seeds, ablate=True)
        run("Two evenings", z24.unseen_evening_protocol(signals), 300, options.seeds, ablate=True)
        run("One evening", z24.unseen_evening_protocol(signals, known=1), 300, options.seeds)


if __name__ == "__main__":
    main()
