"""A cable's tension in each period of its history."""

from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np

from spanwatch_host.history.table import History
from spanwatch_host.modal.cable import PAST_STEEL, NoTension, find_tension
from spanwatch_host.modal.cable_options import Cable
from spanwatch_host.running.threads import one_thread
from spanwatch_shared.arrays import Floats

if TYPE_CHECKING:
    import pandas as pd


def with_tension(history: History, cable: Cable | None) -> History:
    """Add `tension_kn` and `tension_std_kn`, if there is a cable. Its modes are numbered once, for all the rows."""
    if cable is None:
        return history
    hertz = history.table.filter(regex=r"^mode\d+_hz$").dropna(axis="columns", how="all")
    with one_thread():
        found = find_tension(_at_one_tension(hertz), np.zeros(hertz.shape[1]), cable)
    if isinstance(found, NoTension):
        table = history.table.assign(tension_kn=np.nan, tension_std_kn=np.nan)
        return replace(history, table=table, notes=[*history.notes, f"No tension. {found.reason}"])
    kn, std_kn = found.at(hertz.to_numpy())
    table = history.table.assign(tension_kn=kn, tension_std_kn=std_kn)
    notes = [*history.notes, PAST_STEEL] if found.is_past_steel else history.notes
    return replace(history, table=table, notes=notes)


def _at_one_tension(hertz: "pd.DataFrame") -> Floats:
    """Give each mode's usual frequency, once what all the modes of a row share is taken out by least squares.

    Plain medians would make no series if one mode showed mostly before a loss of tension, and another after it.
    """
    medians = hertz.median().to_numpy()
    logs = np.log(hertz.dropna(how="all").to_numpy() / medians)
    seen = np.isfinite(logs)
    normal = np.diag(seen.sum(axis=0)) - seen.T @ (seen / seen.sum(axis=1, keepdims=True))
    apart = np.nansum(logs - np.nanmean(logs, axis=1, keepdims=True), axis=0)
    offsets = np.linalg.lstsq(normal, apart, rcond=1e-9)[0]
    shared = np.nanmedian(logs - offsets, axis=1, keepdims=True)
    return np.asarray(medians * np.exp(np.nanmedian(logs - shared, axis=0)))
