"""A real hub shows the background work that fails."""

from tests.rig import Rig
from tests.services import wait_for

BROKEN_SUMMARIES = """
from spanwatch_host.hub.store import hours
def refresh(*_):
    raise ValueError("<b>spoilt</b>")
hours.refresh = refresh
"""


def test_a_task_that_keeps_failing_is_logged_once_and_shown_on_the_pages(tmp_path):
    with Rig(tmp_path) as rig:
        rig.start_broker().start_hub(prelude=BROKEN_SUMMARIES)
        wait_for(lambda: b"failed to summarise reports" in rig.api.content("/"), 20)
        assert b"ValueError: &lt;b&gt;spoilt" in rig.api.content("/alerts")
        assert [each["task"] for each in rig.api.get("/api/jobs")["failing_tasks"]] == [
            "summarise reports"
        ]
        assert rig.hub.log.count("failed to summarise reports") == 1
