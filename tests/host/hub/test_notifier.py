import time

from spanwatch_host.hub.services.notifications import notifier, targets
from spanwatch_host.hub.services.notifications.standby import Standby
from spanwatch_host.hub.store import nodes
from spanwatch_host.site import enrolment
from spanwatch_host.site.folder import Site
from tests.host.hub.storing import ALARM, raise_alert, write
from tests.services import wait_for
from tests.web import WebServer


def test_the_heartbeat_stops_while_an_alarm_reaches_nobody(database, tmp_path, monkeypatch):
    for name in ("GATHER_S", "HEARTBEAT_S", "LONGEST_RETRY_S"):
        monkeypatch.setattr(notifier, name, 0.0)
    site, webhook, beats = Site(tmp_path / "site"), WebServer(), []
    enrolment.init_site(site, ["127.0.0.1"])
    targets.add(site, f"json://127.0.0.1:{webhook.port}/")
    write(database, nodes.mark_heard, ["pier"], time.time())
    raise_alert(database, "pier", ALARM, time.time())
    sending = notifier.Notifier(site, database, Standby(site.folder), lambda: True)
    monkeypatch.setattr(sending, "_beat", beats.append)
    wait_for(lambda: sending.step() or sending.status().targets[0].failing)
    targets.set_heartbeat(site, "http://127.0.0.1/")
    sending.step()
    time.sleep(0.1)
    assert not beats
    with webhook:
        wait_for(lambda: sending.step() or beats)
        assert webhook.requests
