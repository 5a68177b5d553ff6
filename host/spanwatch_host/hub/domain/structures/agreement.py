"""A mode has one frequency on the whole structure. A node that measures another has a fault in its sensor or clock."""

import numpy as np

from spanwatch_shared.arrays import Floats
from spanwatch_shared.detector.indicators.frequencies import median

MINUTES = 10
"""Nodes see a real change a minute or two apart, so they must disagree for this long."""
_ALL_MODES = 0.015
_ONE_MODE = 0.03
"""How far a node may stray: with all its modes, as a clock does, and with one, as a poor measurement of it can."""


def strays(frequencies_hz: Floats, baselines_hz: Floats) -> dict[int, tuple[int, float]]:
    """For each node whose frequencies alone have changed: the mode that shows it most, and by what share.

    `frequencies_hz` has shape (minutes, modes, nodes), and `baselines_hz`, from each node's model, (modes, nodes).
    """
    logs = np.log(frequencies_hz)
    changes = logs - np.log(baselines_hz)
    counts = np.isfinite(changes).sum(axis=2, keepdims=True)
    # Between two, the one that has left its baseline is the stray.
    usual = median(np.concatenate([changes, np.where(counts == 2, 0, np.nan)], axis=2))[..., None]
    others = median(np.where(np.eye(logs.shape[2], dtype=bool), np.nan, logs[:, :, None, :]))
    # Baselines from different seasons differ, and so do two close modes. Only a fault differs both ways.
    gaps = np.concatenate([changes - usual, logs - others])
    is_shared = np.isfinite(gaps).mean(axis=0) > 0.75
    least = np.fmin.reduce(gaps).clip(0) + np.fmax.reduce(gaps).clip(max=0)
    least = np.where(is_shared, least, np.nan)
    typical = np.abs(median(least.T))
    sizes = np.nan_to_num(np.abs(least))
    nodes = np.flatnonzero(
        (typical > _ALL_MODES) | (sizes.max(axis=0, initial=0) > _ONE_MODE)
    ).tolist()
    if 2 * len(nodes) >= max(is_shared.any(axis=0).sum(), 3):
        return {}
    modes = {node: int(sizes[:, node].argmax()) for node in nodes}
    return {node: (mode, float(np.expm1(least[mode, node]))) for node, mode in modes.items()}
