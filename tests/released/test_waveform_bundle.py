"""`0.2.0/waveform.swm` is that release's `train --features waveform --window 64` on its simulated bridge at 50 Hz."""

from pathlib import Path

import numpy as np

from spanwatch_host.building.detects.statement import NOT_TESTED
from spanwatch_shared.bundle import load_bundle
from tests.commands import spanwatch
from tests.models import reports_of, signal

MODEL = Path(__file__).parent / "0.2.0/waveform.swm"


def test_it_tells_healthy_from_louder_signal_as_it_did_and_now_from_noise():
    bundle = load_bundle(MODEL)
    samples = signal(5, rate_hz=50)
    noise = np.random.default_rng(0).normal(0, samples.std() / 10, samples.shape)
    last = [reports_of(bundle, each, 50)[-1] for each in (samples, 8 * samples, noise)]
    assert [report.state for report in last] == ["healthy", "watch", "too_quiet"]
    assert last[0].sensor_health == []


def test_it_is_pruned_though_it_has_no_modes_to_be_tested_on(tmp_path):
    np.save(tmp_path / "healthy.npy", signal(20, rate_hz=50))
    reading = ("--rate", 50, "--unit", "m/s2")
    out = tmp_path / "pruned.swm"
    settings = ("--size", 0.5, "--aim", "loss", "--fine-tune", 0, "--out", out)
    printed = spanwatch("prune", MODEL, tmp_path / "healthy.npy", *reading, *settings).stdout
    assert load_bundle(out).network.parameter_count <= 1824 / 2
    assert NOT_TESTED in printed
