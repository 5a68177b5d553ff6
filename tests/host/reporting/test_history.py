"""The history plot, and the quantities that stand beside it."""

from itertools import pairwise

import numpy as np
import pytest

from spanwatch_host.reporting.documents import PRINTABLE_HEIGHT_PX, Document, render_document
from spanwatch_host.reporting.history import Axis, Line, Panel, bin_extremes, plot_history
from spanwatch_host.reporting.quantities import Readings
from spanwatch_host.reporting.sections import Section


def test_a_dip_of_one_minute_and_a_gap_both_show_above_the_limits():
    times = 60.0 * np.delete(np.arange(100_000), slice(20_000, 30_000))
    hertz = np.full((len(times), 1), 4.0)
    hertz[54_321] = 3.5
    places, lows, highs = bin_extremes(times, hertz, 200)
    panel = Panel("Mode 1", [Line("Mode 1", lows[:, 0], highs[:, 0])], {"alarm": 3.8})
    limit, band = plot_history(Axis("Time", places, 0), [panel])["data"]
    assert limit["y"] == [3.8, 3.8]
    assert set(band["y"]) == {3.5, 4.0, None}
    assert band["y"].count(None) == 2
    assert len(band["y"]) < 500


def test_twelve_modes_fit_a_sheet_that_can_be_signed():
    line = Line("<b>", np.ones(3), np.ones(3))
    panels = [Panel(f"Mode {number}", [line]) for number in range(14)]
    figure = plot_history(Axis("", np.arange(3.0)), panels, most_height_px=PRINTABLE_HEIGHT_PX)
    layout = figure["layout"]
    assert layout["height"] <= PRINTABLE_HEIGHT_PX
    domains = [axis["domain"] for name, axis in layout.items() if name.startswith("yaxis")]
    assert all(upper[0] - lower[1] > 16 / layout["height"] for upper, lower in pairwise(domains))
    sections = [Section("Modes", figure=figure)]
    page = render_document(
        Document(kind="Modes", title="<i>", footer="", facts=[], verdict="Same.", sections=sections)
    )
    assert "<h1>&lt;i&gt;</h1>" in page
    assert "Signature" in page


def test_latest_is_the_newest_value_and_worst_is_judged_against_its_own_baseline():
    measured_hz = np.array([3.8, 4.05, 3.96, np.nan])
    readings = Readings(np.arange(4.0), measured_hz, {"baseline": np.array([3.8, 4.5, 4, 4])})
    assert readings.latest().against_baseline == pytest.approx(-0.01)
    assert readings.worst().against_baseline == pytest.approx(-0.1)
    assert Readings(np.arange(4.0), measured_hz, {}).worst().measured_hz == 3.8
