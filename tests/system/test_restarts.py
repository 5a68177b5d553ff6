"""A real node that restarts again and again, and what it remembers."""

import numpy as np

from spanwatch_edge.monitoring.memory import MEMORY_FILE
from tests.services import wait_for
from tests.structures import Structure, model


def test_a_node_that_restarts_every_eight_minutes_raises_its_alarm_and_keeps_it_through_a_spoilt_memory(
    rig,
):
    rig.start_broker().start_hub()
    (path := rig.folder / "bridge.swm").write_bytes(model().encoded)
    damaged = Structure().times(0.94).samples(8, 5).astype(np.float32)
    for _ in range(5):
        rig.play("pier", damaged, "--model", path)
    states = [row["state"] for row in rig.reports("pier")]
    assert (states[7], states[-1]) == ("watch", "alarm")

    (rig.folder / "pier" / MEMORY_FILE).write_bytes(b"spoilt")
    rig.play("pier", damaged[:6000], "--model", path)
    assert wait_for(lambda: rig.reports("pier")[40:])[0]["state"] == "alarm"
    assert "disk" in [alert["kind"] for alert in rig.api.get("/api/alerts")]
