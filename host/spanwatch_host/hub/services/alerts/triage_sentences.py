"""A triage note in words: in full for a page, and in short for a message."""

from spanwatch_host.hub.domain.alerts.catalogue import kind_named
from spanwatch_host.hub.domain.alerts.triage import DIFFERS, FAULT, Agreement, Period, TriageNote
from spanwatch_host.reporting.local_time import in_local
from spanwatch_host.reporting.wording import counted, place_in_words

_FINDINGS = {
    "tilt": "it has tilted",
    "moved": "it has been moved",
    "gain": "its gain has changed",
    "noise_floor": "its noise has risen",
    "clock": "its clock is off",
    FAULT: "it has a fault",
    DIFFERS: "it differs from the other nodes",
}
_AGREEMENTS = {
    Agreement.RAISED: "Raised too at",
    Agreement.WATCH: "In watch:",
    Agreement.NOT_RAISED: "Not raised at",
    Agreement.NO_VERDICT: "No verdict from",
}


def in_full(note: TriageNote) -> dict[str, str]:
    """Answer each question, by its heading."""
    return {
        "When" if note.is_moment else "Since": _when(note),
        "Frequencies": _largest_change(note) or _no_change_known(note),
        "Temperature": _temperatures(note),
        "Sensor": _sensor(note) or "No report has checked it since.",
        "Other nodes": _others_by_name(note),
        "Likely place": _place(note) or _no_place(note),
        "What to do": _action(note),
    }


def in_short(note: TriageNote, message: str, time: float) -> list[str]:
    """Give the sentences that add to an alert's message of that time, with the most needed first."""
    is_since_news = in_local(note.since) != in_local(time)
    temperature_c = _temperature(note.after)
    said = [
        _action(note),
        f"Since {in_local(note.since)}." if is_since_news else "",
        _largest_change(note),
        _sensor(note),
        _others_counted(note),
        _place(note),
        "" if temperature_c is None else f"Temperature {temperature_c:.0f} °C.",
    ]
    return [each for each in said if each and each.rstrip(".") not in message]


def _when(note: TriageNote) -> str:
    start = f"{in_local(note.since)}, at {note.node}."
    if note.is_moment:
        return start
    return (
        f"{start} It still stands."
        if note.ended is None
        else f"{start} It ended at {in_local(note.ended)}."
    )


def _largest_change(note: TriageNote) -> str:
    compared = [each for each in note.modes if each.change is not None]
    if not compared:
        return ""
    mode = max(compared, key=lambda each: abs(each.change or 0.0))
    return f"Largest change: {mode.before_hz:#.3g} to {mode.after_hz:#.3g} Hz ({mode.change:+.1%})."


def _no_change_known(note: TriageNote) -> str:
    if note.after is None:
        return "None has been measured since." + (
            " That takes ten minutes." if note.is_moment else ""
        )
    return "The day before has no healthy report to compare with."


def _temperature(period: Period | None) -> float | None:
    return period.temperature_c if period else None


def _temperatures(note: TriageNote) -> str:
    both = {"before": _temperature(note.before), "after": _temperature(note.after)}
    said = [f"{celsius:.1f} °C {when}" for when, celsius in both.items() if celsius is not None]
    return f"{', '.join(said)}." if said else "Not measured."


def _sensor(note: TriageNote) -> str:
    if note.sensor_findings is None:
        return ""
    if not note.sensor_findings:
        return "The sensor is sound."
    return f"The sensor is in doubt: {', '.join(_FINDINGS.get(each, each) for each in note.sensor_findings)}."


def _others_counted(note: TriageNote) -> str:
    if not note.others or note.is_of_ratios:
        return ""
    heard = [each for each in note.others if each.agreement is not Agreement.NO_VERDICT]
    if not heard:
        return "No other node has given a verdict."
    agreeing = sum(each.agreement is not Agreement.NOT_RAISED for each in heard)
    said = f"Seen by {agreeing} of {counted(len(heard), 'other node')} so far"
    unheard = len(note.others) - len(heard)
    return f"{said}; no verdict from {unheard} more." if unheard else f"{said}."


def _others_by_name(note: TriageNote) -> str:
    if not note.others:
        return "There is no other node on this structure."
    said = ["The amplitude ratios between the nodes raised it."] if note.is_of_ratios else []
    for agreement, words in _AGREEMENTS.items():
        if names := [each.node for each in note.others if each.agreement is agreement]:
            said.append(f"{words} {', '.join(names)}.")
    return " ".join(said)


def _place(note: TriageNote) -> str:
    place = note.place
    if place is None:
        return ""
    node = f"{place.node} {place_in_words('', place.position_m)}".strip()
    where = ", ".join(filter(None, [place_in_words(place.span, None), f"near {node}"]))
    return f"The likely place is {where}." if place.is_from_ratios else f"It was strongest {where}."


def _no_place(note: TriageNote) -> str:
    return "The amplitude ratios name no place." if note.others else "One node cannot tell."


def _action(note: TriageNote) -> str:
    action = kind_named(note.kind).action
    return f"{action} Check the sensor and its mount too." if note.sensor_findings else action
