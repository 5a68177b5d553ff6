"""Pruning quality against greedy refit, and the speed of the paper's search against a forward pass per candidate."""

import argparse
import time
from functools import partial

import numpy as np

from benchmarks import z24
from spanwatch_host.building.plan import FeatureChoice, Plan
from spanwatch_host.building.preparation import prepare
from spanwatch_host.networks.pruning import Evolution, Pruning, search
from spanwatch_host.networks.pruning.all_layers import Budget, greedy_refit
from spanwatch_host.networks.pruning.one_layer import search_layer
from spanwatch_host.networks.pruning.refit import Refitter
from spanwatch_host.networks.training.fit import Training, train
from spanwatch_host.workbench.timing import timed


def trained(trial, kind, activation):
    """A base model, its rows, and the test setups' rows, which neither training nor pruning sees."""
    rng = np.random.default_rng(0)
    baseline = prepare(trial.training, Plan(features=FeatureChoice(kind=kind)), rng)
    unseen = baseline.rows_of(trial.healthy)
    return train(baseline.rows, Training(activation=activation), rng), baseline.rows, unseen


def quality(name, base, rows, unseen):
    print(f"{name}: held-out loss before fine-tuning (unpruned {base.loss(unseen):.3f})")
    refitter = Refitter(base, rows.training)
    for size in (0.5, 0.25, 0.1):
        rival = greedy_refit(refitter, Budget(base, size))
        greedy = rival.loss(unseen)
        start = time.perf_counter()
        ours = search(base, rows, Pruning(size=size), np.random.default_rng(0)).network
        print(
            f"  size {size}: {ours.loss(unseen):.3f} {ours.widths[1:-1]} in {time.perf_counter() - start:.0f} s; "
            f"greedy refit {greedy:.3f} {rival.widths[1:-1]}; ratio {ours.loss(unseen) / greedy:.2f}",
            flush=True,
        )


def search_speed(base, windows, generations, checked):
    forward_s = min(timed(lambda: base.loss(windows))[1] for _ in range(5))
    print(
        f"The paper's search on {len(windows):,} windows, keeping half; a forward pass takes {1000 * forward_s:.0f} ms"
    )
    for index, name in enumerate(("encoder", "bottleneck", "decoder")):

        def run(generations, index=index, **more):
            return search_layer(
                base,
                index,
                windows,
                0.5,
                Evolution(generations=generations),
                np.random.default_rng(0),
                **more,
            )

        outcome, seconds = timed(partial(run, None if name == "decoder" else generations))
        quick, whole = (run(checked, **more) for more in ({}, {"subset_rows": len(windows)}))
        print(
            f"  {name}: {outcome.evaluations} candidates in {seconds:.1f} s, "
            f"{forward_s * outcome.evaluations / seconds:.0f}x; "
            f"loss {outcome.loss:.4f}; after {checked} generations {quick.loss:.4f}, "
            f"against {whole.loss:.4f} searching on every window",
            flush=True,
        )


def operators(base, windows):
    print("The decoder's loss by tournament size and genes flipped, mean of 5 seeds")
    for tournament in (2, 3, 5, 8, 12, 20):
        for flips in (1, 2, 4):
            settings = Evolution(tournament=tournament, gene_mutation=flips / base.widths[3])
            outcomes = [
                search_layer(base, 2, windows, 0.3, settings, np.random.default_rng(seed))
                for seed in range(5)
            ]
            losses = [
                np.mean([each.history[min(at, len(each.history)) - 1] for each in outcomes])
                for at in (300, 1200)
            ]
            print(
                f"  tournament {tournament}, {flips} flips: {losses[0]:.4f} after 300, {losses[1]:.4f} at the end",
                flush=True,
            )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("z24")
    parser.add_argument("part", choices=["quality", "speed", "operators"])
    parser.add_argument(
        "--generations", type=int, default=1200, help="for the encoder and the bottleneck"
    )
    parser.add_argument(
        "--checked", type=int, default=200, help="generations of the slow search on every window"
    )
    options = parser.parse_args()
    signals = z24.load(options.z24)
    trial = next(z24.main_protocol(signals))
    base, rows, unseen = trained(trial, "waveform", "relu")
    if options.part == "quality":
        quality("Waveform, ReLU", base, rows, unseen)
        quality("Spectrum, the default", *trained(trial, "spectrum", Training.activation))
    elif options.part == "operators":
        operators(base, unseen)
    else:
        # The healthy evenings hold too few windows, so these overlap.
        joined = np.concatenate(
            [
                samples / samples.std(axis=0)
                for (state, _), samples in signals.items()
                if state in z24.HEALTHY_STATES
            ]
        ).T.ravel()
        starts = np.linspace(0, len(joined) - 512, 20_000).astype(int)
        search_speed(
            base,
            joined[starts[:, None] + np.arange(512)].astype(np.float32),
            options.generations,
            options.checked,
        )


if __name__ == "__main__":
    main()
