import numpy as np
import pytest

from spanwatch_host.hub.domain.baselines import Baseline
from spanwatch_host.hub.services.commissioning.steps import held_signal
from spanwatch_host.hub.store import history
from spanwatch_shared.protocol.captures import Cause, Piece, quantise
from spanwatch_shared.protocol.topics import Kind
from tests.host.hub.storing import NOW, store, write
from tests.rig import a_run, an_entry


def test_signal_recorded_in_alarm_counts_once_a_replacement_vouches_for_it(database):
    minute = quantise(np.zeros((600, 1)))
    pieces = [
        an_entry(
            1 + at,
            Piece(Cause.RECORD, 1, 600 * at, 0.0, 10.0, *minute, alarmed=True),
            time=NOW + 60 * at,
        )
        for at in range(30)
    ]
    store(database, a_run(), pieces, Kind.CAPTURES, now=NOW + 1800)
    replaced = Baseline(healthy_since=NOW + 300, vouched_until=NOW + 1800)
    assert write(database, held_signal, "pier", Baseline()).minutes == 0
    assert write(database, held_signal, "pier", replaced).minutes == pytest.approx(25)
    works = history.HistoryEntry("maintenance", "crew", until=NOW + 900)
    write(database, history.add_to_history, "pier", works, NOW)
    assert write(database, held_signal, "pier", replaced).minutes == pytest.approx(15)
