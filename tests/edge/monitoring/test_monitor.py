from types import SimpleNamespace

import numpy as np

from spanwatch_edge.config import Config
from spanwatch_edge.monitoring.monitor import Monitor
from spanwatch_edge.sources.base import Layout
from spanwatch_edge.uplink.sender import NodeFacts
from spanwatch_shared.blocks import Block


def test_a_dead_sensor_alerts_at_once_and_is_reported_each_minute_until_it_returns():
    noise, reports, alerts = np.random.default_rng(0).normal(0, 0.01, (12_000, 1)), [], []
    script = iter(
        [
            ("", noise[:11_900], 0),
            ("It died.", noise[:0], 0),
            ("It died.", noise[:0], 6100),
            ("", noise, 0),
        ]
    )

    def read():
        source.fault, samples, lost = next(script, ("", None, 0))
        return None if samples is None else Block(samples, 100.0, lost=lost)

    source = SimpleNamespace(layout=Layout("it", None, 1, 100.0), live=True, fault="", read=read)
    uplink = SimpleNamespace(
        facts=NodeFacts(),
        handlers={},
        doubtful_minutes=0,
        swamped=True,  # A live source is read all the same.
        keep_memory=lambda _: None,
        post=lambda _, report: reports.append(report),
        say=lambda alert: alerts.append((len(reports), alert.state)),
    )
    Monitor(Config(), source, None, uplink).run(lambda: False)
    assert [report.end_s for report in reports] == [60, 120, 180, 240, 300]
    assert [report.reason for report in reports] == ["", "It died.", "It died.", "", ""]
    assert alerts == [(0, "warming_up"), (1, "sensor_fault"), (3, "warming_up")]
