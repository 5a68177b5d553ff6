"""A running hub writes an alarm's triage note, and shows it."""

import time

import httpx

from spanwatch_shared.detector.reports import State
from tests.rig import Rig, a_report, an_entry
from tests.services import wait_for


def test_an_alarm_has_a_page_with_its_note(tmp_path):
    with Rig(tmp_path) as rig:
        rig.start_hub(embedded=True)
        healthy = an_entry(1, a_report(1, frequencies_hz=[5.0]), time=time.time() - 60)
        alarm = an_entry(
            2, a_report(2, State.ALARM, score=3.0, frequencies_hz=[4.7], reason="<b>Lower.</b>")
        )
        rig.deliver("pier", "reports", [healthy, alarm])
        wait_for(lambda: rig.alerts() and rig.api.get("/api/alerts/1")["triage"])
        headers = {"Authorization": f"Bearer {rig.site.read_token(read_only=True)}"}
        with httpx.Client(base_url=f"http://127.0.0.1:{rig.port}", headers=headers) as client:
            assert 'href="/alerts/1"' in client.get("/alerts").text
            page = client.get("/alerts/1").text
            assert client.get("/api/alerts/2").status_code == 404
        assert "5.00 to 4.70 Hz (-6.0%)" in page
        assert "&lt;b&gt;Lower." in page
