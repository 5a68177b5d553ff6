"""`0.2.0/waveform.swm` is that release's `train --features waveform --window 64` on its simulated bridge at 50 Hz."""

from pathlib import Path

import numpy as np

from spanwatch_shared.bundle import load_bundle
from tests.models import reports_of, signal


def test_it_tells_healthy_from_louder_signal_as_it_did_and_now_from_noise():
    bundle, samples = (
        load_bundle(Path(__file__).parent / "0.2.0/waveform.swm"),
        signal(5, rate_hz=50),
    )
    noise = np.random.default_rng(0).normal(0, samples.std() / 10, samples.shape)
    last = [reports_of(bundle, each, 50)[-1] for each in (samples, 8 * samples, noise)]
    assert [report.state for report in last] == ["healthy", "watch", "too_quiet"]
    assert last[0].sensor_health == []
