"""Z24's protocols with the default settings, through the exported model; and what its network adds."""

import argparse
from collections import defaultdict
from functools import partial

import numpy as np
from sklearn.decomposition import PCA
from sklearn.neural_network import MLPRegressor

from benchmarks import z24
from spanwatch_host.building import denoising
from spanwatch_host.building.pipeline import make_bundle, smaller_network
from spanwatch_host.building.plan import Plan
from spanwatch_host.building.preparation import prepare
from spanwatch_host.evaluation.metrics import auc, evaluate
from spanwatch_host.networks.training.fit import Training, new_network, train
from spanwatch_shared.bundle.engines import Engine
from spanwatch_shared.detector.indicators.reconstruction import relative_error
from spanwatch_shared.detector.residuals import residual

NO_NETWORK = Engine("none", lambda inputs: inputs * np.nan)
RIVAL_WIDTHS = (8, 12, 16, 24)
PROTOCOLS = {
    "two-evenings": (z24.CHANNELS, z24.unseen_evening_protocol, 300),
    "one-channel": (("R2V",), z24.main_protocol, 300),
    "same-evenings": (z24.CHANNELS, z24.main_protocol, 300),
    "short-windows": (z24.CHANNELS, z24.main_protocol, 60),
    "one-evening": (z24.CHANNELS, partial(z24.unseen_evening_protocol, known=1), 300),
    "rivals": (z24.CHANNELS, z24.unseen_evening_protocol, 300),
}
"""The channels, the trials, and the window in seconds."""


def rivals(prepared, rng):
    """Yield the name of each kind of network and width, and a function from inputs to outputs."""
    network = new_network(prepared.features.input_count, Training(), rng)
    rows = prepared.rows.training
    changes = denoising.row_changes(prepared)
    of_means = denoising.make_examples(denoising.running_means(prepared), changes, rng)
    of_rows = denoising.make_examples(rows, changes, rng)
    for linear in denoising.linear_networks(network, of_means, rows, RIVAL_WIDTHS):
        yield ("linear denoising", linear.widths[1]), linear.forward
    for width in RIVAL_WIDTHS:
        pca = PCA(width, random_state=0).fit(rows)
        yield ("PCA", width), lambda inputs, pca=pca: pca.inverse_transform(pca.transform(inputs))
        # It meets single rows, and is not linear, so it must learn from single rows.
        deep = MLPRegressor(
            hidden_layer_sizes=(64, width, 64),
            activation="tanh",
            batch_size=128,
            learning_rate_init=3e-3,
            max_iter=40,
            early_stopping=True,
            n_iter_no_change=5,
            random_state=0,
        )
        yield ("deep denoising", width), deep.fit(of_rows.shown, of_rows.wanted).predict


def rival_aucs(trial, plan, rng):
    """Score every third test window by each rival alone, with the detector's own weights."""
    prepared = prepare(trial.training, plan, rng)
    tested = [
        prepared.measure(each, overlapping=True)[::3] for each in (trial.healthy, trial.damaged)
    ]
    parts = [
        [(window, prepared.inputs(window)) for window in windows]
        for windows in (prepared.training, prepared.held_out, *tested)
    ]
    for (kind, width), run_network in rivals(prepared, rng):
        residuals = [
            [residual(window, prepared.features, rows, run_network(rows)) for window, rows in part]
            for part in parts
        ]
        errors = prepared.calibrate(*residuals[:2])
        scores = [
            [relative_error(*pair, errors, prepared.rule) for pair in zip(*side, strict=True)]
            for side in zip(residuals[2:], tested, strict=True)
        ]
        yield f"{kind} {width}", auc(*map(np.array, scores))


def novelties(side):
    return np.array(
        [each.report.novelty for each in side.scored if each.report.novelty is not None]
    )


def serious_caught(damaged):
    """Count the serious states that are in alarm for half their scored minutes."""
    alarms = defaultdict(list)
    for each in damaged.scored:
        if each.file in z24.SERIOUS_STATES and each.report.score:
            alarms[each.file].append(each.report.state == "alarm")
    return sum(np.mean(each) >= 0.5 for each in alarms.values())


def measure(trial, plan, rng, ablate):
    prepared = prepare(trial.training, plan, rng)
    base = train(prepared.rows, plan.training, rng)
    network, _ = smaller_network(prepared, base, plan.pruning, rng)
    bundle = make_bundle(prepared, network, base)
    evaluation = evaluate(bundle, trial.healthy, trial.damaged)
    figures = evaluation.figures
    yield "AUC", figures["auc"]
    yield "AUC of novelty", auc(novelties(evaluation.healthy), novelties(evaluation.damaged))
    if ablate:
        yield (
            "AUC, no network",
            evaluate(bundle, trial.healthy, trial.damaged, NO_NETWORK).figures["auc"],
        )
    yield "damaged over 1", figures["deployed"]["detection_rate"]
    yield "healthy over 1", figures["deployed"]["false_alarm_rate"]
    yield "damaged in alarm", figures["alarm_share"]["damaged"]
    yield "healthy in alarm", figures["alarm_share"]["healthy"]
    if any(each.name in z24.SERIOUS_STATES for each in trial.damaged):
        yield "serious caught", serious_caught(evaluation.damaged)
    yield "TFLite KB", len(bundle.tflite) / 1000
    yield "width", network.widths[1]


def run(name, trials, decision_s, seeds, figures_of):
    results = defaultdict(list)
    plan = Plan(decision_s=decision_s)
    for trial in trials:
        for seed in range(seeds):
            for figure, value in figures_of(trial, plan, np.random.default_rng(seed)):
                results[figure].append(value)
    print(f"{name}, {decision_s} s")
    for figure, values in results.items():
        each = ", ".join(f"{value:.3f}" for value in np.reshape(values, (-1, seeds)).mean(axis=1))
        print(f"  {figure:28}{np.mean(values):8.4f}  ({each})", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("z24", help="the folder that holds 01/avt to 17/avt")
    parser.add_argument("--seeds", type=int, default=1)
    parser.add_argument(
        "--noise", type=float, nargs="*", help="only the main protocol, with these µg/√Hz added"
    )
    parser.add_argument("--only", nargs="+", choices=PROTOCOLS, default=list(PROTOCOLS))
    parser.add_argument("--ablate", action="store_true", help="also score with no network")
    options = parser.parse_args()
    default = partial(measure, ablate=options.ablate)
    for noise_ug in options.noise or []:
        trials = z24.main_protocol(z24.load(options.z24, noise_ug=noise_ug))
        run(f"Main protocol with {noise_ug:g} µg/√Hz", trials, 300, options.seeds, default)
    for name in [] if options.noise else options.only:
        channels, protocol, decision_s = PROTOCOLS[name]
        trials = protocol(z24.load(options.z24, channels))
        run(name, trials, decision_s, options.seeds, rival_aucs if name == "rivals" else default)


if __name__ == "__main__":
    main()
