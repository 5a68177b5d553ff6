"""Any number of alerts, worded as one message that fits its service."""

from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple
from urllib.parse import urlencode

from spanwatch_host.hub.domain.alerts.records import PendingNotification
from spanwatch_host.hub.services.alerts.triage_sentences import in_short
from spanwatch_host.reporting.local_time import in_local
from spanwatch_host.reporting.wording import counted, kind_in_words, states_in_words

_SPELLED_OUT = 12
_NAMED = 3
_FEWEST_BYTES = 60
"""Of text beside the link, even if that is more than a service says that it takes."""


class Notification(NamedTuple):
    title: str
    body: str
    kind: str = "info"
    """Apprise's name for how grave it is."""
    attachment: str | None = None
    """The path of a file."""


def compose(
    alerts: Sequence[PendingNotification], site_name: str, hub_url: str, most_bytes: int
) -> Notification:
    """Word alerts as one message of at most `most_bytes`, which ends with a link that is never cut.

    Alarms come first, and then the rarer kinds, so that a crowd of silent nodes hides nothing.
    """
    kinds = Counter(alert.kind for alert in alerts)
    alerts = sorted(
        alerts,
        key=lambda alert: (alert.severity != "alarm", kinds[alert.kind], alert.kind, alert.id or 0),
    )
    link = _link(alerts, hub_url, most_bytes // 2)
    room = max(most_bytes - len(link.encode()) - len("\r\n\n"), _FEWEST_BYTES)
    title = _cut(_title(alerts, site_name), min(200, room // 2))
    text = _text(alerts, room - len(title.encode()))
    return Notification(
        title, f"{text}\n{link}", "failure" if alerts[0].severity == "alarm" else "warning"
    )


def _link(alerts: Sequence[PendingNotification], hub_url: str, most_bytes: int) -> str:
    """Link to the structure's page if the alerts share one and its name fits, and otherwise to all alerts."""
    structure, *others = {alert.structure for alert in alerts}
    link = f"{hub_url}/structure?{urlencode({'id': structure})}"
    if structure and not others and len(link.encode()) <= most_bytes:
        return link
    return f"{hub_url}/alerts"


def _title(alerts: Sequence[PendingNotification], site_name: str) -> str:
    first = alerts[0]
    subject = (
        "; ".join(_tally(alerts)[:_NAMED])
        if alerts[1:]
        else f"{kind_in_words(first.kind)} at {_place(first)}"
    )
    again = ", still not acknowledged" if all(alert.is_repeat for alert in alerts) else ""
    return f"Spanwatch ({site_name}): {'ALARM' if first.severity == 'alarm' else 'warning'}{again}: {subject}"


def _text(alerts: Sequence[PendingNotification], most_bytes: int) -> str:
    """Spell out as many alerts as fit, and tally the rest."""
    for count in range(min(len(alerts), _SPELLED_OUT), 0, -1):
        rest = [f"Also: {'; '.join(_tally(alerts[count:]))}."] if alerts[count:] else []
        lines = [*map(_line, alerts[:count]), *rest]
        if len("\n".join(lines).encode()) <= most_bytes:
            break
    return _cut("\n".join(_with_notes(lines, alerts[:count], most_bytes)), most_bytes)


def _with_notes(
    lines: Sequence[str], alerts: Sequence[PendingNotification], most_bytes: int
) -> list[str]:
    """Add to each alert's line as much of its triage note as there is room for. A note displaces nothing."""
    noted = list(lines)
    room = most_bytes - len("\n".join(lines).encode())
    for at, alert in enumerate(alerts):
        for sentence in (
            in_short(alert.triage, lines[at], alert.last_occurred) if alert.triage else ()
        ):
            size = len(f" {sentence}".encode())
            if size <= room:
                noted[at] += f" {sentence}"
                room -= size
    return noted


def _line(alert: PendingNotification) -> str:
    what = f"{alert.severity.upper()} {_place(alert)}, {kind_in_words(alert.kind)}"
    if alert.handled_by:
        what += f" (already handled by {alert.handled_by})"
    return f"{what}, {in_local(alert.last_occurred)}: {_cut(states_in_words(alert.message), 450)}"


def _tally(alerts: Sequence[PendingNotification]) -> list[str]:
    """Each kind, with its structures where they are few, and the first of them otherwise."""
    by_kind: dict[str, list[PendingNotification]] = {}
    for alert in alerts:
        by_kind.setdefault(alert.kind, []).append(alert)
    tallies = []
    for kind, alike in by_kind.items():
        places = list(dict.fromkeys(alert.structure or alert.node for alert in alike))
        named = ", ".join(places[:_NAMED]) + (
            f" and {len(places) - _NAMED:,} more" if places[_NAMED:] else ""
        )
        tallies.append(f"{kind_in_words(kind)} at {counted(len(alike), 'node')} ({named})")
    return tallies


def _place(alert: PendingNotification) -> str:
    return f"{alert.structure} / {alert.node}" if alert.structure else alert.node


def _cut(text: str, most_bytes: int) -> str:
    encoded = text.encode(errors="replace")
    return (
        text
        if len(encoded) <= most_bytes
        else encoded[: most_bytes - 3].decode(errors="ignore") + "..."
    )
