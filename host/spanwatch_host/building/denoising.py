"""Networks that pass made-up days and undo made-up changes, and the held-out test that chooses among them.

A window is judged by the mean of its rows' residuals, so the examples are means of rows too. Among those, the best
linear map of each rank has a closed form.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.random import Generator
from scipy.linalg import eigh, solve
from scipy.ndimage import uniform_filter1d

from spanwatch_host.building.held_out_signal import effects_of_damage
from spanwatch_host.building.preparation import Prepared
from spanwatch_host.building.reconstruction import error_weights
from spanwatch_host.building.row_changes import RowChanges
from spanwatch_host.networks.graph import Graph
from spanwatch_host.networks.pruning.principal import passing
from spanwatch_host.networks.separation import separation_of
from spanwatch_host.running.threads import one_thread
from spanwatch_shared.arrays import Floats
from spanwatch_shared.detector.measurement import Measurement
from spanwatch_shared.signal.features import SpectrumFeatures

WIDTHS = (4, 6, 8, 12, 16, 24, 32)
_MOST_INPUTS = 4096
"""The map takes memory as the square of this, and time as its cube."""
_EXAMPLES = 3000
_UNCHANGED_SHARE = 0.25
_RIDGE = 1e-3
"""Of an input's variance."""
_JUDGED_WINDOWS = 48
_TRIALS = 1000
_CLEARLY_BETTER = 0.02
_AS_GOOD = 0.01
"""Of AUC. A narrower network passes less of a change that no one made up, so it is taken if it comes this near."""


@dataclass(frozen=True)
class Examples:
    """Normalised inputs, each of shape (examples, inputs)."""

    shown: Floats
    wanted: Floats


@dataclass(frozen=True)
class Candidate:
    network: Graph
    method: str
    """`denoising`, or `day-components` if it was shown no changes: the principal components of the made-up days."""
    auc: float
    """In the held-out test."""


def row_changes(prepared: Prepared) -> RowChanges | None:
    """Set up changes of the modes that the network sees. There are none for waveforms, or for very wide spectra."""
    features = prepared.features
    if not isinstance(features, SpectrumFeatures) or features.input_count > _MOST_INPUTS:
        return None
    modes_hz = np.array([mode.frequency_hz for mode in prepared.baseline.modes])
    modes_hz = modes_hz[(features.bins_hz[0] < modes_hz) & (modes_hz < features.bins_hz[-1])]
    return RowChanges(features, prepared.normaliser, modes_hz) if len(modes_hz) else None


def make_examples(rows: Floats, changes: RowChanges, rng: Generator) -> Examples:
    """Put healthy rows on another day, which is what is wanted back, and change most of them."""
    wanted = changes.on_another_day(rows[rng.integers(len(rows), size=_EXAMPLES)], rng)
    is_unchanged = rng.random((_EXAMPLES, 1)) < _UNCHANGED_SHARE
    return Examples(np.where(is_unchanged, wanted, changes.changed(wanted, rng)), wanted)


def running_means(prepared: Prepared) -> Floats:
    """Average the training rows over half a window. Means of whole windows would be too few."""
    window_rows = np.median([each.window.row_count for each in prepared.training])
    return np.asarray(
        uniform_filter1d(prepared.rows.training, max(1, int(window_rows) // 2), axis=0)
    )


def linear_networks(
    like: Graph, examples: Examples, rows: Floats, widths: Sequence[int]
) -> list[Graph]:
    """Fit a reduced-rank regression of each width, in the layers of `like`. It is linear over the range of `rows`."""
    shown_mean = examples.shown.mean(axis=0)
    wanted_mean = examples.wanted.mean(axis=0)
    shown = examples.shown - shown_mean
    count = shown.shape[1]
    gram = (shown.T @ shown).astype(np.float64)
    cross = (shown.T @ (examples.wanted - wanted_mean)).astype(np.float64)
    full = solve(gram + _RIDGE * len(shown) * np.eye(count), cross, assume_a="pos")
    decoder = eigh(cross.T @ full, subset_by_index=(count - max(widths), count - 1))[1][:, ::-1]
    encoder = (full @ decoder).astype(np.float32)
    codes = (rows - shown_mean) @ encoder

    def of_width(width: int) -> Graph:
        outputs = codes[:, :width] @ decoder[:, :width].T.astype(np.float32) + wanted_mean
        return passing(like, rows, encoder[:, :width], outputs)

    return list(map(of_width, widths))


class HeldOutTest:
    """Held-out windows on made-up days, with the effects of made-up damage and without.

    They are scored as the detector scores them. No network was trained on these effects, which come from the signal.
    """

    def __init__(
        self, prepared: Prepared, changes: RowChanges, effects: Floats, rng: Generator
    ) -> None:
        def inputs(windows: Sequence[Measurement]) -> list[Floats]:
            return list(map(prepared.inputs, windows[:: 1 + len(windows) // _JUDGED_WINDOWS]))

        self._prepared = prepared
        self._training = inputs(prepared.training)
        self._held_out = inputs(prepared.held_out)
        self._means = np.array([rows.mean(axis=0) for rows in self._held_out])
        self._drawn = rng.integers(len(self._means), size=_TRIALS)
        self._healthy = changes.on_another_day(self._means[self._drawn], rng)
        self._changed = self._healthy + effects[rng.integers(len(effects), size=_TRIALS)]

    def auc(self, network: Graph) -> float:
        """Give the chance that a changed window scores higher than a healthy one."""

        def residuals(inputs: Floats) -> Floats:
            return inputs - network.forward(inputs)

        def mean_residuals(windows: Sequence[Floats]) -> Floats:
            return np.array([residuals(rows).mean(axis=0) for rows in windows])

        prepared = self._prepared
        assert isinstance(prepared.features, SpectrumFeatures)
        weights = error_weights(
            prepared.features,
            prepared.baseline,
            mean_residuals(self._training),
            len(prepared.training) / prepared.overlap,
        )
        # Only a window's mean is varied. This is what its rows' scatter adds, in a network that is not linear.
        scatter = (mean_residuals(self._held_out) - residuals(self._means))[self._drawn]
        healthy = (residuals(self._healthy) + scatter) ** 2 @ weights
        changed = (residuals(self._changed) + scatter) ** 2 @ weights
        return separation_of(healthy, changed).auc


def has_linear_rivals(network: Graph, prepared: Prepared) -> bool:
    """Tell whether `better_detector` has anything to set beside a network of this kind."""
    is_wide_enough = prepared.features.input_count > WIDTHS[0]
    return network.is_plain_dense and is_wide_enough and row_changes(prepared) is not None


@one_thread()
def better_detector(pruned: Graph, prepared: Prepared, rng: Generator) -> Candidate | None:
    """Find the simplest linear network that separates about as well as any, unless `pruned` is clearly better.

    It has the layers of `pruned`, and no more parameters.
    """
    changes = row_changes(prepared)
    if changes is None or not has_linear_rivals(pruned, prepared):
        return None
    widths = [width for width in WIDTHS if width < prepared.features.input_count]
    effects = effects_of_damage(prepared, rng)
    if not len(effects):
        return None
    denoising = make_examples(running_means(prepared), changes, rng)
    copying = Examples(denoising.wanted, denoising.wanted)
    rows = prepared.rows.training[:: 1 + len(prepared.rows.training) // _EXAMPLES]
    test = HeldOutTest(prepared, changes, effects, rng)
    candidates = [
        Candidate(network, method, test.auc(network))
        for method, examples in (("day-components", copying), ("denoising", denoising))
        for network in linear_networks(pruned, examples, rows, widths)
        if network.parameter_count <= pruned.parameter_count
    ]
    best = max((each.auc for each in candidates), default=0.0)
    if not candidates or test.auc(pruned) > best + _CLEARLY_BETTER:
        return None
    return next(each for each in candidates if each.auc >= best - _AS_GOOD)
