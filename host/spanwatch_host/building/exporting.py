"""A bundle's integer model, pruned to a device's limits, as a bundle, a TFLite file or a C header."""

from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np

from spanwatch_host.building import quantised
from spanwatch_host.building.repruning import prune_bundle
from spanwatch_host.networks.export.header import Scoring
from spanwatch_host.networks.export.integers import require_integer_form, write_integer_file
from spanwatch_host.networks.export.limits import NO_LIMITS, Limits, within_limits
from spanwatch_host.networks.pruning import Pruning
from spanwatch_host.networks.stored import from_stored
from spanwatch_host.recordings import Recording
from spanwatch_host.running.progress import Progress, silent
from spanwatch_shared.bundle import Bundle, save_bundle


def export_quantised(
    bundle: Bundle,
    recordings: Sequence[Recording],
    path: Path,
    *,
    limits: Limits = NO_LIMITS,
    seed: int = 0,
    progress: Progress = silent,
) -> dict[str, Any]:
    """Write the integer model, and return its figures. Those from before quantisation are from after any pruning."""
    network = from_stored(bundle.network)
    require_integer_form(network, path)

    def make(size: float | None) -> tuple[tuple[Bundle, dict[str, Any]], bytes]:
        rng = np.random.default_rng(seed)
        smaller = bundle
        warning = None
        if size is not None:
            smaller, check = prune_bundle(bundle, recordings, Pruning(size=size), rng, progress)
            warning = check.warning
        result, figures = quantised.quantise(smaller, recordings, rng, progress)
        return (result, figures | {"warning": warning}), result.tflite

    examples = bundle.self_test.inputs
    (result, figures), tflite = within_limits(network, examples, limits, make, progress)
    if path.suffix.lower() == ".swm":
        save_bundle(result, path)
        return figures
    progress(
        "This file holds the network alone. For a node, write a .swm, which has every indicator."
    )
    header = write_integer_file(tflite, Scoring.of_bundle(result), path)
    return figures | (asdict(header) if header else {})


def in_words(figures: dict[str, Any]) -> list[tuple[str, str]]:
    lines = quantised.in_words(figures)
    if "arena_bytes" in figures:
        lines.append(("Arena", f"{figures['arena_bytes']:,} bytes"))
        lines.append(("Operators", ", ".join(figures["operators"])))
    if figures["warning"]:
        lines.append(("Warning", figures["warning"]))
    return lines
