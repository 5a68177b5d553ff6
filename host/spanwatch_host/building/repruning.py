"""Pruning a finished bundle: it keeps its training aim, and is tested as a detector against the one that was given."""

from collections.abc import Callable, Sequence
from copy import deepcopy
from dataclasses import dataclass, replace

import numpy as np
from numpy.random import Generator

from spanwatch_host.building import denoising
from spanwatch_host.building.detects.trials import with_detects
from spanwatch_host.building.held_out_signal import effects_of_damage
from spanwatch_host.building.pipeline import bundle_within_bytes, smaller_network
from spanwatch_host.building.plan import plan_of
from spanwatch_host.building.preparation import Prepared, prepare_like
from spanwatch_host.building.row_changes import RowChanges
from spanwatch_host.networks.export import to_tflite
from spanwatch_host.networks.graph import Graph
from spanwatch_host.networks.pruning import Pruning, search, share_in_words
from spanwatch_host.networks.pruning.detector import least_size, plan_trial
from spanwatch_host.networks.pruning.holding import (
    AnomalyOrigin,
    Attempt,
    Aucs,
    AucsByOrigin,
    guard,
    rounded_up,
)
from spanwatch_host.networks.pruning.settings import DEFAULT_SIZE, Aim, require_aim
from spanwatch_host.networks.separation import made_up_strengths, separation_of
from spanwatch_host.networks.stored import from_stored
from spanwatch_host.recordings import Recording
from spanwatch_host.recordings.streams import for_model
from spanwatch_host.running.progress import Progress, silent
from spanwatch_host.running.threads import one_thread
from spanwatch_shared.arrays import Floats
from spanwatch_shared.bundle import Bundle
from spanwatch_shared.bundle.engines import litert_engine
from spanwatch_shared.detector.measurement import Measurement
from spanwatch_shared.errors import InputError

_LEAST_ANOMALIES = 2
"""One to choose the size, and one to report on."""
_STRENGTHS_OF_AN_EFFECT = 16


@dataclass(frozen=True, kw_only=True)
class DetectorCheck:
    """The network's own AUC before and after. The bundle's other indicators are not changed by pruning."""

    anomalies: AnomalyOrigin
    base_auc: float
    auc: float
    size_that_holds: float | None
    warning: str | None

    def in_words(self) -> list[tuple[str, str]]:
        aucs = f"{self.base_auc:.3f} before, {self.auc:.3f} now, on {self.anomalies} anomalies"
        lines = [("Network's AUC", aucs)]
        if self.warning:
            lines.append(("Warning", self.warning))
        return lines


def prune_bundle(
    bundle: Bundle,
    recordings: Sequence[Recording],
    pruning: Pruning,
    rng: Generator,
    progress: Progress = silent,
    *,
    anomalous: Sequence[Recording] | None = None,
    aim: Aim | None = None,
) -> tuple[Bundle, DetectorCheck]:
    """Make a smaller bundle, calibrated anew, and test it on made-up changes and on any `anomalous` recordings."""
    require_aim(aim, pruning)
    prepared = prepare_like(for_model(recordings, bundle), bundle, rng, progress)
    base = from_stored(bundle.network)
    made_up_rng, given_rng = rng.spawn(2)
    tests: dict[AnomalyOrigin, Callable[[Bundle], Aucs]] = {}
    if anomalous is not None:
        tests["given"] = _test_on_given(prepared, for_model(anomalous, bundle), given_rng)
    # Recorded damage may be so plain that one neuron finds it, and that network would miss a small change.
    tests["made-up"] = _test_on_made_up(prepared, made_up_rng)
    changes = denoising.row_changes(prepared) if is_fitted_to_days(bundle) else None

    def pruned(settings: Pruning) -> Bundle:
        def shrink(int8: bool) -> tuple[Graph, str]:
            # Each size starts from one state, so that asking for a size that was offered gives the model that was tested.
            fresh = deepcopy(rng)
            if changes is None:
                return smaller_network(prepared, base, settings, fresh, progress, int8=int8)
            if settings.layer is not None:
                return search(base, prepared.rows, settings, fresh, progress).network, "none"
            method = bundle.origin["pruning_method"]
            network = _narrower(base, method, prepared, changes, settings, fresh, int8=int8)
            progress(f"Fitted a narrower network, {share_in_words(network, base)}")
            return network, method

        plan = replace(plan_of(bundle), pruning=settings).record
        planned = replace(prepared, origin=prepared.origin | {"plan": plan})
        return bundle_within_bytes(planned, base, shrink, settings.max_bytes, progress)

    def test(made: Bundle) -> AucsByOrigin:
        return {origin: each(made) for origin, each in tests.items()}

    def attempt(size: float) -> Attempt[Bundle]:
        made = bundle if size == 1 else pruned(replace(pruning, size=size, max_bytes=None))
        return Attempt(made, size, test(made))

    is_size_free = pruning.is_size_free
    least = min(1, rounded_up(least_size(base, prepared.rows.training[0])))
    if is_size_free and (changes or least > DEFAULT_SIZE):
        asked = attempt(max(DEFAULT_SIZE, least))
    else:
        made = pruned(pruning)
        kept = made.network.parameter_count / base.parameter_count
        asked = Attempt(made, DEFAULT_SIZE if is_size_free else pruning.size or kept, test(made))

    before = test(bundle)
    anomalies: AnomalyOrigin = "made-up" if anomalous is None else "given"
    seeks_size = aim != "loss" and pruning.layer is None
    verdict = guard(
        before,
        asked,
        attempt if seeks_size else None,
        progress,
        is_size_free=is_size_free,
    )
    result = verdict.result.made
    check = DetectorCheck(
        anomalies=anomalies,
        base_auc=round(before[anomalies].reported, 4),
        auc=round(verdict.result.aucs[anomalies].reported, 4),
        size_that_holds=verdict.size_that_holds,
        warning=verdict.warning,
    )
    return (bundle if result is bundle else with_detects(result, prepared, progress)), check


def is_fitted_to_days(bundle: Bundle) -> bool:
    """Tell whether the network was fitted to made-up days. Training it to copy its rows would undo that."""
    return bundle.origin.get("pruning_method") in ("denoising", "day-components")


@one_thread()
def _narrower(
    base: Graph,
    method: str,
    prepared: Prepared,
    changes: RowChanges,
    settings: Pruning,
    rng: Generator,
    *,
    int8: bool,
) -> Graph:
    """Fit the widest network within the size or the bytes, to the kind of examples that `base` was fitted to."""
    examples = denoising.make_examples(denoising.running_means(prepared), changes, rng)
    if method != "denoising":
        examples = denoising.Examples(examples.wanted, examples.wanted)
    rows = prepared.rows.training[:: 1 + len(prepared.rows.training) // len(examples.shown)]
    widths = range(max(base.widths[1:-1]), 0, -1)
    most_parameters = (settings.size or 1) * base.parameter_count
    networks = denoising.linear_networks(base, examples, rows, widths)
    for network in networks:
        if network.parameter_count <= most_parameters and (
            settings.max_bytes is None or len(to_tflite(network, int8=int8)) <= settings.max_bytes
        ):
            return network
    smallest = networks[-1]
    raise InputError(
        f"The smallest model takes {len(to_tflite(smallest, int8=int8)):,} bytes, at a size of "
        f"{rounded_up(smallest.parameter_count / base.parameter_count):g}. Ask for no less."
    )


def _test_on_made_up(prepared: Prepared, rng: Generator) -> Callable[[Bundle], Aucs]:
    """Test on changes of the modes or, where the network sees none, on general changes of its rows."""
    changes = denoising.row_changes(prepared)
    effects = effects_of_damage(prepared, rng) if changes else np.empty(0)
    if changes is None or len(effects) < _LEAST_ANOMALIES:
        trial = plan_trial(prepared.rows, None, rng)

        def on_rows(bundle: Bundle) -> Aucs:
            network = from_stored(bundle.network)
            return Aucs(trial.test_size(network).auc, trial.test(network).auc)

        return on_rows

    def graded_test(some: Floats) -> denoising.HeldOutTest:
        # At full strength, even a network of one neuron may find every change.
        repeated = np.repeat(some, _STRENGTHS_OF_AN_EFFECT, axis=0)
        strengths = made_up_strengths((len(repeated), 1), rng).astype(np.float32)
        return denoising.HeldOutTest(prepared, changes, strengths * repeated, rng)

    choosing, reported = map(graded_test, np.array_split(rng.permutation(effects), 2))

    def on_windows(bundle: Bundle) -> Aucs:
        network = from_stored(bundle.network)
        return Aucs(choosing.auc(network), reported.auc(network))

    return on_windows


def _test_on_given(
    prepared: Prepared, anomalous: Sequence[Recording], rng: Generator
) -> Callable[[Bundle], Aucs]:
    """Test on the held-out windows against a random half of the anomalous ones, for each of the two AUCs."""
    windows = prepared.measure(anomalous, overlapping=False)
    if len(windows) < _LEAST_ANOMALIES:
        raise InputError(
            f"`anomalous` needs {_LEAST_ANOMALIES} or more usable windows of "
            f"{prepared.healthy.decision_s:g} s, and has {len(windows)}. Give longer recordings."
        )
    choosing, reported = np.array_split(rng.permutation(len(windows)), 2)

    def errors(bundle: Bundle, measured: Sequence[Measurement]) -> Floats:
        residuals = prepared.residuals(measured, litert_engine(bundle.tflite))
        return np.array([each.error(bundle.errors) for each in residuals])

    def test(bundle: Bundle) -> Aucs:
        healthy = errors(bundle, prepared.held_out)
        scores = errors(bundle, windows)
        return Aucs(
            separation_of(healthy, scores[choosing]).auc,
            separation_of(healthy, scores[reported]).auc,
        )

    return test
