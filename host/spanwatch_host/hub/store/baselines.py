"""Each mode's baseline and limits over time, as the model that the node ran then had them."""

from itertools import pairwise
from typing import Any

import numpy as np
from sqlalchemy import Connection

from spanwatch_host.hub.domain.mode_numbers import NodeModel
from spanwatch_host.hub.store import flashes, modes
from spanwatch_host.site.flashes import FlashState
from spanwatch_shared.arrays import Floats

_DIGITS = 5


class Baselines:
    def __init__(self, connection: Connection, node: str) -> None:
        self.numbering = modes.of_node(connection, node)
        self._numbers = self.numbering.of_node(node)
        run = {model_id: self.numbering.models[node, model_id] for model_id in self._numbers}
        done = [
            each for each in flashes.of_node(connection, node, 0) if each.state is FlashState.DONE
        ]
        # A flash also tells of a return to an earlier model.
        changes = [
            (each.finished or 0, run[model_id])
            for each in done
            if (model_id := each.order.sha256[:12]) in run
        ]
        self._changes = sorted(
            [*changes, *((model.first_time, model) for model in run.values())], key=lambda at: at[0]
        )

    def at(self, moment: float) -> dict[int, float]:
        """Each mode's frequency, by its number."""
        if not self._changes:
            return {}
        model = self._changes[self._running(np.array([moment]))[0]][1]
        return {number: mode.frequency_hz for number, mode in self._modes(model)}

    def switches(self) -> list[float]:
        """List the times at which the node went from one model to another."""
        return [
            time
            for (_, before), (time, model) in pairwise(self._changes)
            if model.model_id != before.model_id
        ]

    def along(self, thinned: dict[str, Any]) -> dict[str, dict[str, Floats]]:
        """For the frequencies in what `Series.lines` gave: `baseline` and, where they are known, `watch` and `alarm`.

        They follow the temperature. The limits are for the mode dropping alone.
        """
        times = np.array(thinned["time"])
        lines = thinned["lines"]
        heat = (
            np.mean(list(lines["temperature_c"].values()), 0)
            if "temperature_c" in lines
            else times * np.nan
        )
        running = self._running(times)
        found = dict[str, dict[str, Floats]]()
        for change in np.unique(running) if self._changes else ():
            model = self._changes[change][1]
            for number, mode in self._modes(model):
                if (name := f"frequency_hz:{number}") not in lines:
                    continue
                during = (running == change) & np.isfinite(lines[name]["low"])
                levels = {"baseline": np.full(during.sum(), mode.frequency_hz)}
                if mode.limits:
                    celsius = np.nan_to_num(heat[during], nan=float(np.mean(model.knots_c)))
                    kinds = ("baseline", "watch", "alarm")
                    levels = {
                        kind: np.interp(celsius, model.knots_c, getattr(mode.limits, kind))
                        for kind in kinds
                    }
                for kind, hertz in levels.items():
                    found.setdefault(name, {}).setdefault(kind, times * np.nan)[during] = hertz
        return {
            name: {kind: each.round(_DIGITS) for kind, each in of.items()}
            for name, of in found.items()
        }

    def _running(self, times: Floats) -> Any:
        return np.maximum(
            np.searchsorted([since for since, _ in self._changes], times, "right") - 1, 0
        )

    def _modes(self, model: NodeModel) -> list[tuple[int, Any]]:
        pairs = zip(self._numbers[model.model_id], model.modes, strict=True)
        return [(number, mode) for number, mode in pairs if number and mode]
