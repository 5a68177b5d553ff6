"""A notifier on a real store, stepped by the test."""

import threading
import time

from spanwatch_host.hub.services.notifications.notifier import Notifier
from spanwatch_host.hub.services.notifications.standby import Standby
from spanwatch_host.hub.store import nodes
from spanwatch_host.site.folder import Member
from spanwatch_shared.protocol.messages import Alert, Severity
from tests.host.hub.storing import raise_alert, write
from tests.services import wait_for


class Office:
    def __init__(self, site, database):
        self.site = site
        self.database = database
        self.members = {}
        self.restart()

    def restart(self):
        self.standby = Standby(self.site.folder)
        self.notifier = Notifier(self.site, self.database, self.standby, lambda: True)
        return self.notifier

    def alarm(self, node, structure, message="It has changed."):
        self.members[node] = Member(structure, "")
        write(self.database, nodes.store_members, self.members)
        raise_alert(self.database, node, Alert("damage", Severity.ALARM, message), time.time())

    def run(self, steps=1):
        """Take each step, and wait for its sends to end."""
        for _ in range(steps):
            self.notifier.step()
            for thread in threading.enumerate():
                if thread.name.endswith("(_deliver)"):
                    thread.join(20)

    def run_until(self, condition):
        wait_for(lambda: self.run() or condition())
