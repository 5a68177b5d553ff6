"""The latest and the worst of a mode, where the store has summed its reports up by the hour."""

from types import SimpleNamespace

import numpy as np
import pytest

from spanwatch_host.hub.services.mode_readings import read_modes
from spanwatch_host.hub.store import hours
from tests.host.hub.storing import NOW, store, write
from tests.rig import a_report, a_run, an_entry


def baseline_hz(celsius):
    return np.interp(celsius, [-2, 0], [4.4, 4.0])


def along(thinned):
    celsius = np.mean(list(thinned["lines"]["temperature_c"].values()), 0)
    return {"frequency_hz:1": {"baseline": baseline_hz(celsius).tolist()}}


def test_they_are_single_reports_and_a_frost_does_not_pass_for_the_worst_hour(database):
    celsius = np.interp(np.arange(300), [30, 50], [1, -3])
    hertz = baseline_hz(celsius)
    hertz[150] *= 0.98
    hertz[-1] *= 1.01
    entries = [
        an_entry(
            minute + 1,
            a_report(temperature_c=float(celsius[minute]), frequencies_hz=[float(hertz[minute])]),
            time=NOW - 60 * (300 - minute),
        )
        for minute in range(300)
    ]
    store(database, a_run(), entries)
    series = write(database, hours.read_hours, "pier", NOW - 86400, NOW)
    found = write(database, read_modes, "pier", series, SimpleNamespace(along=along))
    assert found["frequency_hz:1"].latest.against_baseline == pytest.approx(0.01, abs=1e-4)
    assert found["frequency_hz:1"].worst.against_baseline == pytest.approx(-0.02, abs=1e-4)
