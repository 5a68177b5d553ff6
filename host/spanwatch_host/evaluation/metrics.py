"""How well a model tells damaged recordings from healthy ones."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from itertools import groupby, pairwise
from pathlib import Path
from typing import Any

import numpy as np
from sklearn.metrics import confusion_matrix, f1_score, roc_auc_score, roc_curve

from spanwatch_host.building.summary import fingerprint
from spanwatch_host.evaluation.scores import Scored, score_in_order
from spanwatch_host.recordings import Recording
from spanwatch_host.recordings.streams import for_model
from spanwatch_host.running.progress import Progress, silent
from spanwatch_shared.arrays import Floats, Mask
from spanwatch_shared.bundle import Bundle
from spanwatch_shared.bundle.engines import Engine, open_engine
from spanwatch_shared.detector.reports import REPORT_S, State
from spanwatch_shared.errors import InputError

_SWAPPED_AUC = 0.2


@dataclass
class NetworkTrace:
    """Stands between the detector and its engine, and keeps what the report shows of the network's work."""

    engine: Engine
    waveforms: bool
    example: tuple[Floats, Floats] | None = None
    """The last window's inputs and outputs."""
    squares: Floats | float = 0.0
    """The sum over windows of the squared mean residual."""
    windows: int = 0
    waveform_errors: list[Floats] = field(default_factory=list)

    def run(self, inputs: Floats) -> Floats:
        outputs = self.engine.run(inputs)
        residuals = inputs - outputs
        self.example = (inputs, outputs)
        self.windows = self.windows + 1
        if self.waveforms:
            self.waveform_errors.append(np.mean(residuals**2, axis=1))
            self.squares = (
                self.squares
                + np.mean(np.abs(np.fft.rfft(residuals)) ** 2, axis=0) / inputs.shape[1]
            )
        else:
            self.squares = self.squares + residuals.mean(axis=0) ** 2
        return outputs


@dataclass(frozen=True)
class Side:
    """The healthy recordings' reports, or the damaged ones'."""

    label: str
    scored: list[Scored]
    trace: NetworkTrace

    @property
    def scores(self) -> Floats:
        return np.array(
            [each.report.score for each in self.scored if each.report.score is not None]
        )

    @property
    def alarm_share(self) -> float:
        """Of the reports that have a score. An alarm is also held through minutes that have none."""
        states = [each.report.state for each in self.scored if each.report.score is not None]
        return states.count(State.ALARM) / len(states)


@dataclass(frozen=True)
class Evaluation:
    healthy: Side
    damaged: Side
    figures: dict[str, Any]


def evaluate(
    bundle: Bundle,
    healthy: Sequence[Recording],
    damaged: Sequence[Recording],
    engine: Engine | None = None,
    progress: Progress = silent,
) -> Evaluation:
    """Rates are shares of the reports that have a score."""
    if both := {each.name for each in healthy} & {
        each.name for each in damaged if Path(each.name).is_file()
    }:
        raise InputError(f"{min(both)} is given as both healthy and damaged.")
    engine = engine or open_engine(bundle)
    sides = []
    for label, recordings in (("healthy", healthy), ("damaged", damaged)):
        progress(f"Scoring the {label} recordings")
        trace = NetworkTrace(engine, bundle.features != bundle.spectrum)
        sides.append(
            Side(
                label,
                list(
                    score_in_order(
                        bundle, for_model(recordings, bundle), Engine(engine.name, trace.run)
                    )
                ),
                trace,
            )
        )
        if not len(sides[-1].scores):
            states = ", ".join(sorted({each.report.state for each in sides[-1].scored})) or "none"
            raise InputError(
                f"No {label} minute has a score (states: {states}). Each needs {bundle.decision_s:g} s of good signal."
            )
    trained_on = set(bundle.origin.get("fingerprints", ()))
    seen = {
        each.file
        for each in sides[0].scored
        if fingerprint(each.report.rms, each.report.peak) in trained_on
    }
    cautions = {"provisional": bundle.provisional, "seen_in_build": sorted(seen)}
    return Evaluation(sides[0], sides[1], _figures(*sides) | cautions)


def roc(healthy: Floats, damaged: Floats) -> tuple[Floats, Floats, Floats]:
    """Thresholds, falling, with the share of healthy and of damaged scores over each."""
    false, caught, least_flagged = roc_curve(*_labelled(healthy, damaged), drop_intermediate=False)
    return np.append(least_flagged[1:], -np.inf), false, caught


def auc(healthy: Floats, damaged: Floats) -> float:
    return float(roc_auc_score(*_labelled(healthy, damaged)))


def youden_threshold(healthy: Floats, damaged: Floats) -> float:
    thresholds, false, caught = roc(healthy, damaged)
    return float(thresholds[(caught - false).argmax()])


def at_threshold(healthy: Floats, damaged: Floats, threshold: float) -> dict[str, Any]:
    labels, scores = _labelled(healthy, damaged)
    passed, false, missed, caught = confusion_matrix(labels, scores > threshold).ravel().tolist()
    return {
        "threshold": threshold,
        "f1": float(f1_score(labels, scores > threshold)),
        "detection_rate": caught / len(damaged),
        "false_alarm_rate": false / len(healthy),
        "confusion": {
            "true_positives": caught,
            "false_negatives": missed,
            "false_positives": false,
            "true_negatives": passed,
        },
    }


def _labelled(healthy: Floats, damaged: Floats) -> tuple[Mask, Floats]:
    return np.repeat([False, True], [len(healthy), len(damaged)]), np.concatenate(
        [healthy, damaged]
    )


def _figures(healthy: Side, damaged: Side) -> dict[str, Any]:
    sound = healthy.scores
    broken = damaged.scores
    days = len(sound) * REPORT_S / 86400
    delays = [
        next((each.run_s for each in run if each.report.state is State.ALARM), None)
        for run in _runs(damaged)
    ]
    raised = [delay for delay in delays if delay is not None]
    figures = {
        "auc": auc(sound, broken),
        "deployed": at_threshold(sound, broken, 1.0),
        "youden": {
            **at_threshold(sound, broken, youden_threshold(sound, broken)),
            "uses_labels": True,
        },
        "states": {
            side.label: Counter(each.report.state.value for each in side.scored)
            for side in (healthy, damaged)
        },
        "alarm_share": {side.label: side.alarm_share for side in (healthy, damaged)},
        "healthy_hours": days * 24,
        "false_alarms_per_day": _alarms(healthy) / days,
        "damaged_runs": len(delays),
        "damaged_runs_alarmed": len(raised),
        "alarm_delay_s": float(np.median(raised)) if raised else None,
    }
    if healthy.trace.waveforms:
        errors = [np.concatenate(side.trace.waveform_errors) for side in (healthy, damaged)]
        figures["window_auc"] = auc(*errors)
    return figures


def _runs(side: Side) -> list[list[Scored]]:
    """The reports with a score, in runs between which the detector started afresh."""
    numbers = np.cumsum(np.diff([each.run_s for each in side.scored], prepend=np.inf) <= 0)
    judged = [
        (number, each)
        for number, each in zip(numbers, side.scored, strict=True)
        if each.report.score is not None
    ]
    return [[each for _, each in run] for _, run in groupby(judged, key=lambda pair: pair[0])]


def _alarms(side: Side) -> int:
    flags = ([False, *(each.report.state is State.ALARM for each in run)] for run in _runs(side))
    return sum(now and not before for run in flags for before, now in pairwise(run))


def headlines(figures: Mapping[Any, Any]) -> list[tuple[str, str]]:
    delay_s = figures["alarm_delay_s"]
    shares = figures["alarm_share"]
    raised = (
        f"{figures['damaged_runs_alarmed']} of {figures['damaged_runs']} damaged runs raised one"
    )
    daily = f"{figures['false_alarms_per_day']:.3g}"
    lines = [
        ("AUC", f"{figures['auc']:.3f}"),
        (
            "In alarm",
            f"{shares['damaged']:.1%} of damaged reports, {shares['healthy']:.1%} of healthy ones",
        ),
        ("False alarms a day", f"{daily}, from {figures['healthy_hours']:.1f} healthy hours"),
        (
            "Delay to an alarm",
            raised
            if delay_s is None
            else f"{delay_s / 60:g} min from a cold start (median); {raised}",
        ),
    ]
    if seen := figures["seen_in_build"]:
        others = f" and {len(seen) - 1} more" if len(seen) > 1 else ""
        lines.append(
            (
                "Optimistic",
                f"The model was built from {seen[0]}{others}. Test on recordings that it never saw.",
            )
        )
    if figures["auc"] < _SWAPPED_AUC:
        lines.append(
            (
                "Backwards",
                "The healthy recordings score higher. Check that the two sets are not swapped.",
            )
        )
    if figures["provisional"]:
        lines.append(
            (
                "Provisional",
                "A healthy day that the baseline never saw may read as watch; judge by alarms.",
            )
        )
    return lines + (
        [("AUC of single waveforms", f"{figures['window_auc']:.3f}")]
        if "window_auc" in figures
        else []
    )


def threshold_table(figures: Mapping[Any, Any]) -> tuple[list[str], list[list[str]]]:
    header = [
        "Threshold",
        "Score",
        "F1",
        "Detected",
        "False",
        "Damaged: over, under",
        "Healthy: over, under",
    ]
    rows = []
    for name, key in (("Deployed", "deployed"), ("Youden's (uses the labels)", "youden")):
        at = figures[key]
        rates = [
            f"{at['threshold']:.3f}",
            f"{at['f1']:.3f}",
            f"{at['detection_rate']:.1%}",
            f"{at['false_alarm_rate']:.1%}",
        ]
        pairs = ("{true_positives}, {false_negatives}", "{false_positives}, {true_negatives}")
        rows.append([name, *rates, *(pair.format(**at["confusion"]) for pair in pairs)])
    return header, rows
