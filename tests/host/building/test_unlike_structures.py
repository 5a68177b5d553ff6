"""The defaults, on simulated structures far from one another."""

from dataclasses import replace

import numpy as np
import pytest

from spanwatch_host.building.pipeline import build
from spanwatch_host.building.plan import Plan
from spanwatch_host.evaluation.metrics import evaluate
from spanwatch_host.simulation import Beam, Damage, Scene, simulate


@pytest.mark.parametrize(
    "first_hz, rate_hz, channel_count, spans_m",
    [
        (0.3, 10, 1, (30.0,)),
        (0.3, 20, 6, (22.0, 30.0, 25.0)),
        (3.0, 50, 16, (22.0, 30.0, 25.0)),
        (40.0, 250, 2, (12.0,)),
    ],
)
def test_defaults_find_damage(first_hz, rate_hz, channel_count, spans_m):
    beam = Beam(spans_m=spans_m).tuned_to(first_hz)
    scene = Scene(beam=beam, rate_hz=rate_hz, channel_count=channel_count)
    damaged = replace(scene, beam=replace(beam, damage=Damage(0.3, span=(len(spans_m) + 1) // 2)))
    bundle = build(
        [simulate(scene, 120 if first_hz < 1 else 40, 1)], Plan(), np.random.default_rng(0)
    )
    figures = evaluate(bundle, [simulate(scene, 40, 2)], [simulate(damaged, 40, 3)]).figures

    assert bundle.baseline.modes[0].frequency_hz == pytest.approx(first_hz, rel=0.01)
    assert figures["auc"] > 0.99
    assert figures["deployed"]["false_alarm_rate"] < 0.1
    assert figures["alarm_share"]["healthy"] == 0
    # The two modes under 125 Hz have one shape, and drop alike. Without a thermometer, a thaw can do that.
    assert figures["deployed"]["detection_rate"] == 1
    assert figures["alarm_share"]["damaged"] > 0.6 or first_hz == 40
