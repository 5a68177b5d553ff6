"""Pruning on Z24: beside Torch-Pruning before fine-tuning, beside training from scratch after it, and its detection.

Needs `pip install torch torch-pruning`, which Spanwatch itself does not use.
"""

import argparse
from functools import partial
from itertools import product

import numpy as np
import torch

from benchmarks import z24
from benchmarks.torch_models import CRITERIA, pruned_loss
from spanwatch_host.building.pipeline import make_bundle
from spanwatch_host.building.plan import FeatureChoice, Plan
from spanwatch_host.building.preparation import prepare
from spanwatch_host.networks.pruning import Pruning, search
from spanwatch_host.networks.training.fit import Training, fit, train
from spanwatch_host.workbench.comparison import Contest
from spanwatch_host.workbench.methods import from_scratch
from spanwatch_host.workbench.timing import timed
from spanwatch_shared.bundle.engines import onnx_engine
from spanwatch_shared.detector.assessment import window_score

MODELS = {
    "conv": ("waveform", Training(network="conv")),
    "lstm": ("waveform", Training(network="lstm")),
    "dense": ("waveform", Training(activation="relu")),
    "spectrum": ("spectrum", Training()),
}


def detection(contest, network):
    bundle = make_bundle(contest.prepared, network, contest.base)
    engine = onnx_engine(bundle.onnx)
    alone = contest.auc(
        lambda window: contest.prepared.residuals([window], engine)[0].error(bundle.errors)
    )
    joint = contest.auc(lambda window: window_score(window, bundle, engine))
    return f"AUC {alone:.3f} by the network alone, {joint:.3f} by all indicators"


def run(name, trial, sizes, scratch_sizes):
    (kind, training), rng = MODELS[name], np.random.default_rng(0)
    prepared = prepare(trial.training, Plan(features=FeatureChoice(kind=kind)), rng)
    sides = [prepared.measure(each, overlapping=True) for each in (trial.healthy, trial.damaged)]
    rows, tuning = prepared.rows, Pruning().fine_tuning
    contest = Contest(prepared, base := train(rows, training, rng), *sides)
    unseen = contest.unseen
    print(
        f"{name}: {base.parameter_count:,} parameters, held-out loss {base.loss(unseen):.3f}",
        flush=True,
    )
    for size in sizes:
        peers = {
            (criterion, spared): pruned_loss(
                criterion, base, rows.training, unseen, size, spare_bottleneck=spared
            )
            for criterion, spared in product(CRITERIA, (False, True))
        }
        best, l1, rng = (
            min(peers, key=peers.get),
            min(peers["L1", False], peers["L1", True]),
            np.random.default_rng(0),
        )
        cut, cut_s = timed(partial(search, base, rows, Pruning(size=size), rng))
        tuned, tune_s = timed(partial(fit, cut.network, rows, tuning, rng))
        loss = cut.network.loss(unseen)
        print(
            f"  size {size} {tuned.widths[1:-1]}, {cut.method}: {loss:.3f}; Torch-Pruning's best {peers[best]:.3f} "
            f"{best}, ratio {loss / peers[best]:.2f}; its L1 {l1:.3f}, ratio {loss / l1:.2f}; "
            f"fine-tuned {tuned.loss(unseen):.4f}",
            flush=True,
        )
        if size in scratch_sizes:
            scratch, seconds = timed(
                partial(from_scratch, tuned, rows, tuning, cut_s + tune_s, rng)
            )
            print(
                f"    in {cut_s + tune_s:.0f} s; scratch {scratch.loss(unseen):.4f} in {seconds:.0f} s",
                flush=True,
            )
    print(f"  at size {sizes[-1]}: {detection(contest, tuned)}", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("z24")
    parser.add_argument("--models", nargs="+", choices=MODELS, default=list(MODELS))
    parser.add_argument("--sizes", nargs="+", type=float, default=[0.5, 0.25, 0.1])
    parser.add_argument(
        "--scratch",
        nargs="*",
        type=float,
        help="the sizes to train from scratch too; by default all",
    )
    options = parser.parse_args()
    trial = next(z24.main_protocol(z24.load(options.z24)))
    torch.set_num_threads(1)
    for name in options.models:
        run(
            name,
            trial,
            options.sizes,
            options.sizes if options.scratch is None else options.scratch,
        )


if __name__ == "__main__":
    main()
