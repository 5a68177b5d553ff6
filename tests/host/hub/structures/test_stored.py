"""What 0.3.0 stored of a structure still opens."""

import json

from sqlalchemy import insert

from spanwatch_host.hub.domain.structures.records import Obstacle
from spanwatch_host.hub.services.structures import sentences
from spanwatch_host.hub.store import schema, structures
from tests.host.hub.storing import NOW, write

SUSPECTS = {
    "a1": "a1 alone measures the 4.50 Hz mode 5.1% lower than the other nodes: check its sensor and its clock.",
    "b1": "All amplitudes at b1 alone have changed by -20%: check its sensor and mount.",
}
LEARNT = {
    "sensors": {"a1": [{"channels": ["z"], "enrolled": 0.0, "has_amplitudes": True}, NOW]},
    "source": f'[{NOW},{{"a1":[1],"b1":[1]}}]',
    "until": NOW + 7200,
    "state": [[4.5], [[1.0, 2.0]], [None], [[0.01, 0.01]]],
    "hours": 2,
    "days": 1,
}


def stored_by_0_3_0(database, finding, *, in_alarm):
    row = {
        "id": "B",
        "in_alarm": in_alarm,
        "finding": json.dumps(finding),
        "learnt": json.dumps(LEARNT),
    }
    write(database, lambda connection: connection.execute(insert(schema.structures), row))
    return write(database, structures.finding, "B"), write(database, structures.tracker, "B")


def test_an_alarm_keeps_standing_with_its_baseline_and_its_odd_nodes(database):
    old = {
        "time": NOW,
        "score": 2.4,
        "changed": True,
        "rises": {"a1": [0.2, 0.01]},
        "suspects": SUSPECTS,
    }
    finding, tracker = stored_by_0_3_0(database, old, in_alarm=True)
    assert finding.state == "alarm"
    assert {node: sentences.odd_node(finding, node) for node in finding.odd_nodes} == SUSPECTS
    assert tracker.baseline(1).state.amplitudes.tolist() == [[1, 2]]
    tracker.keep(tracker.baseline(1), LEARNT["source"], NOW, NOW + 9000)
    assert tracker.memory.alarmed


def test_ratios_that_were_being_learnt_still_are(database):
    note = "The amplitude ratios between nodes are being learnt. That takes two hours with no node in alarm."
    finding, tracker = stored_by_0_3_0(database, {"time": NOW, "note": note}, in_alarm=False)
    assert (finding.state, finding.obstacle, tracker.memory.alarmed) == (
        None,
        Obstacle.LEARNING,
        False,
    )
