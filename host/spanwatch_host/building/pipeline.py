"""The main job: train, prune, fine-tune, export, calibrate and test."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

from numpy.random import Generator

from spanwatch_host.building.denoising import better_detector, has_linear_rivals
from spanwatch_host.building.detects.trials import with_detects
from spanwatch_host.building.own_network import require_useful_weights
from spanwatch_host.building.plan import Plan
from spanwatch_host.building.preparation import Prepared, prepare
from spanwatch_host.building.reconstruction import largest_disagreement
from spanwatch_host.networks.export import checked_export, float_export, on_int8_grid, to_tflite
from spanwatch_host.networks.graph import Graph
from spanwatch_host.networks.pruning import Pruning, fine_tune, search, share_in_words
from spanwatch_host.networks.stored import to_stored
from spanwatch_host.networks.training.fit import fit, new_network
from spanwatch_host.recordings import Recording
from spanwatch_host.running.libraries import require
from spanwatch_host.running.progress import Progress, silent
from spanwatch_host.running.threads import one_thread
from spanwatch_shared.bundle import Bundle, decode_bundle
from spanwatch_shared.bundle.engines import Engine, litert_engine, onnx_engine
from spanwatch_shared.bundle.schema import ErrorModel, SelfTest
from spanwatch_shared.errors import InputError

INT8_TOLERANCE = 0.01
MAX_BUNDLED_PARAMETERS = 7_000_000
"""A bundle holds each as a float32, again for ONNX, and as an int8 for TFLite."""
_LEAST_INT8_WEIGHTS = 1024
"""The converter leaves a smaller layer in float32."""
_SELF_TEST_ROWS = 4


def build(
    recordings: Sequence[Recording], plan: Plan, rng: Generator, progress: Progress = silent
) -> Bundle:
    """Learn a structure from healthy recordings, and return the bundle that a node runs."""
    require("tensorflow", "keras")
    prepared = prepare(recordings, plan, rng, progress)
    first = new_network(prepared.features.input_count, plan.training, rng)
    _require_room(first, plan)
    require_useful_weights(first, prepared.rows, plan.training)
    progress(f"Training on {len(prepared.rows.training):,} rows")
    base = fit(first, prepared.rows, plan.training, rng, progress)
    if plan.pruning:
        bundle = _pruned_bundle(prepared, base, plan.pruning, rng, progress)
    else:
        bundle = make_bundle(prepared, base, base, progress)
    return with_detects(bundle, prepared, progress)


def _pruned_bundle(
    prepared: Prepared, base: Graph, pruning: Pruning, rng: Generator, progress: Progress
) -> Bundle:
    def shrink(int8: bool) -> tuple[Graph, str]:
        return smaller_network(prepared, base, pruning, rng, progress, int8=int8)

    return bundle_within_bytes(prepared, base, shrink, pruning.max_bytes, progress)


def bundle_within_bytes(
    prepared: Prepared,
    base: Graph,
    shrink: Callable[[bool], tuple[Graph, str]],
    max_bytes: int | None,
    progress: Progress,
) -> Bundle:
    """Shrink for int8 weights first. If float32 ones prove necessary and break `max_bytes`, shrink again."""

    def attempt(int8: bool) -> Bundle:
        network, method = shrink(int8)
        note = {} if method == "none" else {"pruning_method": method}
        return make_bundle(
            replace(prepared, origin=prepared.origin | note), network, base, progress
        )

    bundle = attempt(int8=True)
    if max_bytes is None or len(bundle.tflite) <= max_bytes:
        return bundle
    progress("Its scores need float32 weights, which do not fit; choosing again")
    return attempt(int8=False)


def smaller_network(
    prepared: Prepared,
    base: Graph,
    pruning: Pruning,
    rng: Generator,
    progress: Progress = silent,
    *,
    int8: bool = True,
) -> tuple[Graph, str]:
    """Prune a network, and name the method. Unless a size was asked for, a linear detector may take its place."""
    if pruning.is_size_free and has_linear_rivals(base, prepared):
        # Later generations gain too little to turn this choice, so they are run only for a network that is kept.
        brief = replace(pruning, evolution=replace(pruning.evolution, generations=1))
        rival = search(base, prepared.rows, brief, rng, progress, int8=int8).network
        if found := better_detector(rival, prepared, rng):
            # Fine-tuning would teach it to copy single rows again, and it is already the best fit of its width.
            progress(f"  kept a linear network of {share_in_words(found.network, base)}")
            return found.network, found.method
    pruned = search(base, prepared.rows, pruning, rng, progress, int8=int8)
    pruned = fine_tune(pruned, base, prepared.rows, pruning, rng, progress)
    return pruned.network, pruned.method


@one_thread()
def make_bundle(
    prepared: Prepared,
    network: Graph,
    base: Graph,
    progress: Progress = silent,
    *,
    integer_tflite: bytes | None = None,
) -> Bundle:
    """Export a network, with int8 weights if its scores allow, and calibrate it through that export.

    `integer_tflite` is the network's full-integer file, which is then used whatever it does to the scores.
    A bundle that is meant for users goes through `with_detects` next.
    """
    progress("Exporting and calibrating")
    if network.is_plain_dense:
        network = on_int8_grid(network, prepared.rows.training)
    exported = _export(prepared, network, integer_tflite)
    probe = prepared.rows.validation[:_SELF_TEST_ROWS]
    bundle = Bundle(
        channels=prepared.channels,
        rate_hz=prepared.rate_hz,
        spectrum=prepared.healthy.spectrum,
        rule=prepared.rule,
        features=prepared.features,
        decision_s=float(prepared.healthy.decision_s),
        normaliser=prepared.normaliser,
        baseline=prepared.baseline,
        sensor=prepared.sensor,
        network=to_stored(network),
        tflite=exported.tflite,
        onnx=exported.onnx,
        self_test=SelfTest(probe, network.forward(probe)),
        errors=exported.errors,
        node=prepared.node,
        origin={
            **prepared.origin,
            "base_widths": list(base.widths),
            "base_parameters": base.parameter_count,
            "base_loss": round(base.loss(prepared.rows.validation), 5),
            "loss": round(network.loss(prepared.rows.validation), 5),
            "tflite_weights": "int8" if exported.is_int8 else "float32",
            "full_integer": integer_tflite is not None,
            "int8_score_drift": round(exported.int8_score_drift, 5),
        },
    )
    # Read back, it holds exactly what a node will: every array in float32.
    return decode_bundle(bundle.encoded, "The model")


@dataclass(frozen=True, kw_only=True)
class _Exported:
    onnx: bytes
    tflite: bytes
    is_int8: bool
    int8_score_drift: float
    """The most that int8 weights move a held-out score, whether or not they were taken."""
    errors: ErrorModel
    """Calibrated through the TFLite file."""


def _export(prepared: Prepared, network: Graph, integer_tflite: bytes | None) -> _Exported:
    """Make both files. TFLite gets int8 weights, unless they move the held-out scores too far."""
    onnx = _float_file(network, ".onnx")
    exact = Engine("numpy", network.forward) if network.is_plain_dense else onnx_engine(onnx)
    training = prepared.residuals(prepared.training, exact)
    exact_held_out = prepared.residuals(prepared.held_out, exact)

    tflite = integer_tflite or to_tflite(network, int8=True)
    held_out = prepared.residuals(prepared.held_out, litert_engine(tflite))
    exact_errors = prepared.calibrate(training, exact_held_out)
    drift = largest_disagreement(exact_held_out, held_out, exact_errors)
    has_int8_weights = any(array.size >= _LEAST_INT8_WEIGHTS for array in network.arrays)
    is_int8 = integer_tflite is not None or (has_int8_weights and drift <= INT8_TOLERANCE)
    if not is_int8:
        tflite = _float_file(network, ".tflite")
        held_out = prepared.residuals(prepared.held_out, litert_engine(tflite))

    errors = prepared.calibrate(training, held_out)
    return _Exported(
        onnx=onnx, tflite=tflite, is_int8=is_int8, int8_score_drift=drift, errors=errors
    )


def _float_file(network: Graph, suffix: str) -> bytes:
    """Export with float32 weights. A plain dense network has too few forms to need a check against Keras."""
    export = float_export if network.is_plain_dense else checked_export
    return export(network, suffix)


def _require_room(network: Graph, plan: Plan) -> None:
    share = (plan.pruning.size or 0) if plan.pruning else 1
    if (kept := round(share * network.parameter_count)) > MAX_BUNDLED_PARAMETERS:
        raise InputError(
            f"The model would have {kept:,} parameters, and a bundle holds {MAX_BUNDLED_PARAMETERS:,}. "
            "Narrow `hidden`, or build with a smaller `size`."
        )
