"""Alerts for what the detector explains away, so that none of it passes in silence. All rank below a damage alarm."""

from collections import Counter
from dataclasses import replace

from spanwatch_edge.monitoring.memory import MonitorMemory
from spanwatch_shared.detector.reports import Report, State
from spanwatch_shared.protocol.messages import Alert, Severity

DAY = 1440
CLOCK_DRIFT = 0.005
CLOCK_ERROR = 0.05
"""The change of the measured sample rate since the node started, and its gap from the nominal, that are findings."""
_SETTLED = 10

_FINDINGS = {
    "drop_or_thaw": (
        20,
        "Inspect the structure, unless it has thawed since its baseline. If it has, extend that.",
    ),
    "slow_change": (
        60,
        "Inspect the structure, or extend the baseline if the change is explained.",
    ),
    "absent_mode": (60, "Check the sensor, and inspect the structure."),
    "stiffening": (
        30,
        "The structure has stiffened more than temperature explains. Look for seized bearings or joints.",
    ),
    "tilt": (10, "Gravity's direction has changed: the sensor's mount or the structure has moved."),
    "moved": (
        30,
        "The sensor seems to have been moved or turned. Put it back, or replace the baseline.",
    ),
    "gain": (
        30,
        "The signal's scale has changed. Check the sensor's range, its unit and its mount.",
    ),
    "noise_floor": (
        30,
        "The noise floor has risen. Check the sensor and its cable; another sensor needs a new baseline.",
    ),
    "sample_clock": (
        10,
        "The sensor's clock has drifted against the node's. Scores use the measured rate.",
    ),
}
"""For each, the minutes that it must last, and what to say."""
_WITH_REASON = ("drop_or_thaw", "slow_change", "absent_mode", "stiffening")
_LONG = {
    "long_watch": "The node has spent a day in watch. Inspect the structure, or extend the baseline if it is sound.",
    "long_out_of_range": "The node has spent a day at temperatures that its baseline never saw. Extend the baseline.",
    "long_too_quiet": "The node has spent a day hearing only noise. Check the sensor and its mount.",
    "long_no_model": "The node has spent a day without a model, so nothing is being judged. Flash one.",
}


class Advisor:
    def __init__(
        self, nominal_hz: float, doubtful_minutes: int = 0, kept: MonitorMemory | None = None
    ) -> None:
        kept = kept or MonitorMemory()
        self.doubtful_minutes = doubtful_minutes
        """Lately spent in states that are neither healthy nor an alert of their own. It outlives a restart."""
        self._nominal_hz = self._settled_hz = nominal_hz
        self._reports = 0
        self.lasted_minutes = Counter(kept.lasted_minutes)
        """How long each finding has held. It outlives a restart too."""
        self.untold_minutes = dict(kept.untold_minutes)
        """How long ago each was told, of those told within a day."""

    def review(self, report: Report, has_model: bool) -> tuple[Report, list[Alert]]:
        """The report with any finding on its clock, and the alerts now due. One that holds is repeated each day."""
        self._reports += 1
        if self._reports <= _SETTLED:
            self._settled_hz = report.rate_hz
        drifted = abs(report.rate_hz / self._settled_hz - 1) > CLOCK_DRIFT
        if self._nominal_hz and (
            drifted or abs(report.rate_hz / self._nominal_hz - 1) > CLOCK_ERROR
        ):
            report = replace(report, sensor_health=[*report.sensor_health, "clock"])

        found = {"sample_clock" if name == "clock" else name for name in report.sensor_health}
        found |= {"stiffening"} if report.stiffened else set()
        if report.state is not State.ALARM:
            found |= set(report.over_limit) & _FINDINGS.keys()
        doubt = f"long_{report.state}" if has_model else "long_no_model"
        found |= {doubt} & _LONG.keys()
        # A minute without the finding takes back a few with it, so one that flickers on most of the time still counts.
        for kind in (*_FINDINGS, *_LONG):
            self.lasted_minutes[kind] = (
                min(DAY, self.lasted_minutes[kind] + 1)
                if kind in found
                else max(0, self.lasted_minutes[kind] - 3)
            )
        if doubt in _LONG:
            self.doubtful_minutes = min(DAY, self.doubtful_minutes + 1)
        elif report.state in (State.HEALTHY, State.ALARM):
            self.doubtful_minutes = max(0, self.doubtful_minutes - 3)

        due = {
            kind: text
            for kind, (minutes, text) in _FINDINGS.items()
            if kind in found and self.lasted_minutes[kind] >= minutes
        }
        for kind in due.keys() & _WITH_REASON:
            due[kind] = f"{report.reason} {due[kind]}"
        if "sample_clock" in due:
            due["sample_clock"] += (
                f" It is {report.rate_hz:g} Hz, and was {self._settled_hz:g}; nominally {self._nominal_hz:g}."
            )
        if (
            doubt in _LONG
            and self.doubtful_minutes >= DAY
            and self.lasted_minutes[doubt] >= max(self.lasted_minutes[kind] for kind in _LONG)
        ):
            due[doubt] = _LONG[doubt]
        self.untold_minutes = {
            kind: ago + 1 for kind, ago in self.untold_minutes.items() if ago + 1 < DAY
        }
        fresh = [kind for kind in due if kind not in self.untold_minutes]
        self.untold_minutes |= dict.fromkeys(fresh, 0)
        return report, [Alert(kind, Severity.WARNING, due[kind].strip()) for kind in fresh]
