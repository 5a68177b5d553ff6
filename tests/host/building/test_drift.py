import pytest

from spanwatch_host.building.drift import without_drift
from spanwatch_host.recordings import from_array
from spanwatch_shared.detector.judge import meter_for
from tests.structures import DAY_S, JUNE, Structure, built


def on(day, celsius, *factors):
    samples = Structure().times(*factors or [1]).samples(10, day)
    return from_array(
        samples,
        rate_hz=100,
        unit="m/s2",
        start=JUNE + day * DAY_S,
        temperature_c=celsius,
        name=str(day),
    )


@pytest.fixture(scope="module")
def meter():
    return meter_for(built([on(day, 14 + 2 * day) for day in range(4)]))


def kept(meter, *recordings):
    recordings, left_out = without_drift(recordings, meter, 300)
    return [int(each.name) for each in recordings], left_out


def test_a_new_season_is_taken_in(meter):
    assert kept(meter, on(10, 16), on(11, 35, 0.96), on(12, -5, 1.08), on(13, 17, 0.995)) == (
        [10, 11, 12, 13],
        [],
    )


def test_a_drop_too_small_for_an_alarm_is_left_out_with_the_days_that_cannot_be_compared_after_it(
    meter,
):
    days, [sentence] = kept(meter, on(10, 16), on(11, 17, 0.982), on(12, 35, 0.96))
    assert days == [10]
    assert (
        sentence.startswith("2026-06-12 to 2026-06-13")
        and "1.8% lower at the same temperature" in sentence
    )


def test_one_mode_that_has_dropped_is_left_out_at_any_temperature(meter):
    days, [sentence] = kept(meter, on(10, 16), on(11, 35, 0.95, 1, 1, 1), on(12, 16))
    assert (days, "against one another" in sentence) == ([10, 12], True)
