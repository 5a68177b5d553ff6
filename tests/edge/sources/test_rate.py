import numpy as np
import pytest

from spanwatch_edge.sources.rate import RateMeter

TRUE_HZ = 101.3


def rates(arrivals, true_hz=TRUE_HZ):
    """After each burst. `arrivals` are the times at which a burst leaves the sensor, and at which it arrives."""
    meter, sent, found = RateMeter(100), 0, []
    for left, arrived in arrivals:
        waiting = int(left * true_hz) - sent
        for read, size in enumerate(np.diff([*range(0, waiting, 700), waiting])):
            meter.count(int(size), arrived + 0.01 * read)
        sent += waiting
        found.append(meter.rate_hz)
        assert meter.trickle_hz is None
    return np.array(found)


@pytest.mark.parametrize("every_s", [0.05, 3, 8, 25, 60])
@pytest.mark.parametrize("jitter", [0.001, 0.05])
def test_a_link_that_delivers_in_bursts_never_leads_the_rate_astray(every_s, jitter):
    left = np.arange(every_s, 1500 if every_s < 1 else 7200, every_s)
    found = rates(
        zip(
            left,
            left + np.random.default_rng(0).uniform(0, jitter * every_s, len(left)),
            strict=True,
        )
    )
    assert np.all((found == 100) | (np.abs(found / TRUE_HZ - 1) < 0.004))
    assert found[-1] == pytest.approx(TRUE_HZ, rel=0.001)


@pytest.mark.parametrize("stall_s", [9, 45, 200])
def test_a_link_that_stalls_and_catches_up_does_not_move_the_rate(stall_s):
    left = np.arange(0.1, 1500, 0.1)
    found = rates((each, each) for each in left if not 100 < each % 400 < 100 + stall_s)
    assert np.abs(found[400:] / TRUE_HZ - 1).max() < 0.001


def test_a_backlog_at_the_start_is_not_taken_for_the_rate():
    backlog = [(60.0 * minute, 1.3 * minute) for minute in range(1, 21)]
    found = rates(
        [*backlog, *((1200 + each, 26 + each) for each in np.arange(0.5, 900, 0.5))], 100.0
    )
    assert np.abs(found - 100).max() < 0.1
