"""What a model detects, as figures and in words."""

from dataclasses import asdict
from typing import Any

from spanwatch_shared.bundle import Bundle
from spanwatch_shared.bundle.detects import Sensitivity

NOT_TESTED = (
    "Not tested: the model is from an older release. Build it again to learn what it detects."
)
HEADINGS = ("Drop of", "Watch", "Alarm")
_YEAR_DAYS = 300
_FAINT_DB = 10.0
_CLEARLY_LESS = 0.9
"""A second figure is worth its words if it is under this share of the first."""
_IMPROVEMENTS = {
    "thermometer": "a thermometer, so that temperature is not taken for a change",
    "more_days": "more days of dated signal in the baseline, up to a year",
    "quieter_sensor": "a quieter sensor, or a place where its faint modes are stronger",
}


def figures(bundle: Bundle) -> dict[str, Any] | None:
    """Give the `detects` of `spanwatch inspect --json`, or None for a bundle that was not tested."""
    if bundle.detects is None:
        return None
    modes = zip(bundle.baseline.modes, bundle.detects.modes, strict=True)
    return {
        "even": _figures(bundle.detects.even),
        "modes": [{"frequency_hz": mode.frequency_hz, **_figures(each)} for mode, each in modes],
        "would_improve": _would_improve(bundle),
    }


def rows(detects: dict[str, Any]) -> list[tuple[str, str, str]]:
    """Give a row under `HEADINGS` for all modes together, and for each alone."""
    named = [("All modes", detects["even"])]
    named += [(f"{mode['frequency_hz']:#.3g} Hz alone", mode) for mode in detects["modes"]]
    return [(name, _least(each, "watch"), _least(each, "alarm")) for name, each in named]


def in_words(detects: dict[str, Any] | None) -> list[tuple[str, str]]:
    if detects is None:
        return [("Detects", NOT_TESTED)]
    lines = [("Detects", "these lasting drops of frequency, as tested on its held-out signal")]
    lines += [
        (f"  {name}", f"watch: {watch}; alarm: {alarm}") for name, watch, alarm in rows(detects)
    ]
    return [*lines, ("Would improve it", improvements(detects))]


def improvements(detects: dict[str, Any]) -> str:
    """Say what would let the model detect smaller drops. It is empty if nothing is known to."""
    return "; ".join(_IMPROVEMENTS[name] for name in detects["would_improve"])


def _figures(found: Sensitivity) -> dict[str, Any]:
    sudden = {"watch": found.sudden.watch, "alarm": found.sudden.alarm}
    return {**asdict(found.lasting), "quick": asdict(found.quick), "sudden": sudden}


def _would_improve(bundle: Bundle) -> list[str]:
    baseline = bundle.baseline
    is_faint = any(mode.prominence_db < _FAINT_DB for mode in baseline.modes)
    applies = {
        "thermometer": baseline.frequencies.range_c is None,
        "more_days": baseline.frequencies.days < _YEAR_DAYS,
        "quieter_sensor": is_faint or bool(bundle.origin.get("faint_modes_hz")),
    }
    return [name for name in _IMPROVEMENTS if applies[name]]


def _least(found: dict[str, Any], state: str) -> str:
    lasting = found[state]
    quick = found["quick"][state]
    sudden = found["sudden"][state]
    parts = [_timed(found, state) if lasting else "no lasting drop"]
    if lasting and quick and lasting < _CLEARLY_LESS * quick:
        parts.append(_timed(found["quick"], state))
    if sudden and sudden < _CLEARLY_LESS * (quick or 1):
        parts.append(f"{_percent(sudden)} if sudden")
    return ", ".join(parts)


def _timed(found: dict[str, Any], state: str) -> str:
    return f"{_percent(found[state])} in {_duration(found[f'{state}_after_s'] or 0)}"


def _percent(drop: float) -> str:
    return f"{drop:.2%}" if drop < 0.01 else f"{drop:.1%}"


def _duration(seconds: float) -> str:
    minutes = max(1, round(seconds / 60))
    if minutes < 120:
        return f"{minutes} min"
    return f"{minutes / 60:.0f} hours" if minutes < 48 * 60 else f"{minutes / 1440:.0f} days"
