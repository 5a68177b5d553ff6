"""A bundle whose TFLite file works in 8-bit integers throughout, and what that does to its scores."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.random import Generator

from spanwatch_host.building.detects import statement
from spanwatch_host.building.detects.trials import with_detects
from spanwatch_host.building.pipeline import make_bundle
from spanwatch_host.building.preparation import prepare_like
from spanwatch_host.building.repruning import is_fitted_to_days
from spanwatch_host.building.summary import summarise
from spanwatch_host.networks.export.integers import to_integers
from spanwatch_host.networks.stored import from_stored
from spanwatch_host.recordings import Recording
from spanwatch_host.recordings.streams import for_model
from spanwatch_host.running.progress import Progress, silent
from spanwatch_shared.bundle import Bundle
from spanwatch_shared.bundle.engines import litert_engine
from spanwatch_shared.bundle.schema import SelfTest
from spanwatch_shared.detector.assessment import window_score


def quantise(
    bundle: Bundle, recordings: Sequence[Recording], rng: Generator, progress: Progress = silent
) -> tuple[Bundle, dict[str, Any]]:
    """The new bundle, calibrated through its integer file, and figures on the held-out healthy windows."""
    prepared = prepare_like(for_model(recordings, bundle), bundle, rng, progress)
    base = from_stored(bundle.network)
    network, tflite = to_integers(
        base, prepared.rows, rng, progress, copies_rows=not is_fitted_to_days(bundle)
    )
    result = make_bundle(prepared, network, base, progress, integer_tflite=tflite)
    before = summarise(bundle)
    kept = {
        name: before[name]
        for name in ("base_widths", "base_parameters", "base_loss")
        if name in before
    }
    # The threshold belongs to the integer file, so that is what any other engine has to match.
    probe = result.self_test.inputs
    self_test = SelfTest(probe, litert_engine(result.tflite).run(probe))
    result = with_detects(
        replace(result, origin=result.origin | kept, self_test=self_test), prepared, progress
    )

    scores = []
    losses = []
    inputs = prepared.rows.validation
    for each in (bundle, result):
        engine = litert_engine(each.tflite)
        scores.append(
            np.array([window_score(window, each, engine) for window in prepared.held_out])
        )
        losses.append(float(f"{np.mean((engine.run(inputs) - inputs) ** 2):.4g}"))
    changes = np.abs(scores[1] / scores[0] - 1)
    return result, {
        "tflite_bytes": [len(each.tflite) for each in (bundle, result)],
        "loss": losses,
        "threshold": [round(each.errors.watch_limit, 3) for each in (bundle, result)],
        "spans": len(changes),
        "spans_over_threshold": [int((each > 1).sum()) for each in scores],
        "median_score_change": round(float(np.median(changes)), 4),
        "largest_score_change": round(float(changes.max()), 4),
        "detects": statement.figures(result),
    }


def in_words(figures: dict[str, Any]) -> list[tuple[str, str]]:
    changes = (
        "{median_score_change:.1%} in the median and {largest_score_change:.1%} at most".format(
            **figures
        )
    )
    return [
        ("TFLite bytes", "{:,} before, {:,} now".format(*figures["tflite_bytes"])),
        ("Held-out loss", "{} before, {} now".format(*figures["loss"])),
        (
            "Threshold",
            "{} times the usual healthy error before, {} now".format(*figures["threshold"]),
        ),
        ("Scores", f"moved by {changes}, on {figures['spans']} held-out healthy windows"),
        (
            "Over the threshold",
            "{} of those before, {} now".format(*figures["spans_over_threshold"]),
        ),
        *statement.in_words(figures["detects"]),
    ]
