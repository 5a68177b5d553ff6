"""The hub and its fleet, for Prometheus."""

import time
from collections import Counter
from collections.abc import Iterable, Iterator
from typing import Any

from prometheus_client import generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from spanwatch_host.hub.domain.nodes import Node
from spanwatch_host.hub.domain.structures import verdict
from spanwatch_host.hub.services.running_hub import Services
from spanwatch_host.hub.store import alerts, modes, nodes, structures
from spanwatch_host.reporting.wording import STATES
from spanwatch_shared.signal.channels import MAX_CHANNELS

_MEASURES = {
    "frequency_hertz": ("Of each mode, by its number on the structure.", "mode"),
    "rms_meters_per_second_squared": ("Acceleration in the last minute.", "channel"),
    "tilt_degrees": ("From the model's baseline.",),
    "peak_velocity_meters_per_second": ("Peak particle velocity in the last minute.",),
    "temperature_celsius": ("As the node measures it.",),
    "other": ("The last minute's mean of a further column, in its own unit.", "column"),
}


def metrics(hub: Services) -> bytes:
    return generate_latest(_Collector(hub))


class _Collector(Collector):
    def __init__(self, hub: Services) -> None:
        self._hub = hub

    def collect(self) -> Iterator[Metric]:
        hub = self._hub
        with hub.database.reading() as connection:
            fleet = nodes.list_nodes(connection, time.time())
            contacts = nodes.contacts(connection)
            waiting = alerts.tally(connection, time.time())
            refusals = nodes.list_refusals(connection)
            numbers = modes.of_fleet(connection)
            verdicts = verdict.of_fleet(fleet, structures.findings(connection))
        yield GaugeMetricFamily(
            "spanwatch_hub_well", "1 if /healthz answers 200.", not hub.problems()
        )
        yield GaugeMetricFamily(
            "spanwatch_notifying", "1 if notifications work.", not hub.notifier.problems()
        )
        yield CounterMetricFamily(
            "spanwatch_entries_stored", "Since the hub started.", hub.ingest.stored
        )
        states = Counter(node.state for node in fleet)
        yield _gauge(
            "nodes",
            "Nodes in each state.",
            ["state"],
            {(state,): states[state] for state in STATES},
        )
        yield _gauge("alerts", "Alerts that are not closed.", ["severity", "status"], waiting)
        for name, field, meaning in (
            ("node_score", "score", "1 is the threshold. A silent node has none."),
            ("node_last_seen_seconds", "last_seen", "Unix time."),
            ("node_verdict_age_seconds", "verdict_age_s", "Since the signal that was last judged."),
        ):
            values = {
                (node.id, node.structure): value
                for node in fleet
                if (value := getattr(node, field)) is not None
            }
            yield _gauge(name, meaning, ["node", "structure"], values)
        current = {each.id for each in contacts if each.is_current(time.time())}
        yield from _measures(hub, [node for node in fleet if node.id in current], numbers)
        alarms = {(each.id,): each.state == "alarm" for each in verdicts}
        yield _gauge(
            "structure_alarm", "1 if the structure's verdict is alarm.", ["structure"], alarms
        )
        scores = {
            (each.id,): each.finding.score for each in verdicts if each.finding.score is not None
        }
        yield _gauge(
            "structure_ratio_score",
            "Of the amplitude ratios between its nodes.",
            ["structure"],
            scores,
        )
        refused = CounterMetricFamily("spanwatch_messages_refused", "By cause.", labels=["cause"])
        for cause in sorted({row["cause"] for row in refusals}):
            refused.add_metric(
                [cause], sum(row["messages"] for row in refusals if row["cause"] == cause)
            )
        yield refused


def _measures(
    hub: Services, fleet: list[Node], numbers: dict[tuple[str, str], tuple[int | None, ...]]
) -> Iterator[Metric]:
    """From each node's latest report. Give only the nodes whose verdict still counts."""
    latest = hub.ingest.latest
    values: dict[str, dict[tuple[str, ...], float]] = {name: {} for name in _MEASURES}
    for node in fleet:
        if node.id not in latest:
            continue
        _, entry, report = latest[node.id]
        measured: dict[str, Iterable[tuple[object, float | None]]] = {
            "frequency_hertz": zip(
                numbers.get((node.id, entry.model_id), ()), report.frequencies_hz, strict=False
            ),
            "rms_meters_per_second_squared": zip(entry.channels, report.rms, strict=False),
            "tilt_degrees": [("", report.tilt_deg)],
            "peak_velocity_meters_per_second": [("", report.ppv_mm_s and report.ppv_mm_s / 1000)],
            "temperature_celsius": [("", report.temperature_c)],
            "other": [(title, figures[0]) for title, figures in report.others.items() if figures],
        }
        for name, pairs in measured.items():
            known = [
                (str(which), value)
                for which, value in pairs
                if which is not None and value is not None
            ]
            values[name] |= {
                (node.id, node.structure, which): value for which, value in known[:MAX_CHANNELS]
            }
    for name, (meaning, *label) in _MEASURES.items():
        yield _gauge(f"node_{name}", meaning, ["node", "structure", *label], values[name])


def _gauge(name: str, meaning: str, labels: list[str], values: dict[Any, Any]) -> Metric:
    family = GaugeMetricFamily(f"spanwatch_{name}", meaning, labels=labels)
    for key, value in values.items():
        family.add_metric(key, value)
    return family
