"""A hub among simulated nodes, people and targets, on a clock of its own. Each step is checked against the oracle."""

from copy import deepcopy
from itertools import count

from tests.host.hub.alerts.field import LIMITS, STRUCTURES, FieldNode
from tests.host.hub.alerts.oracle import DAMAGE, TARGETS, Oracle

START = 1_800_000_000.0
RECENT_S = 300.0
"""A healthy node has given a verdict within this time."""
LONG_S = 1200.0 + RECENT_S
"""What has not measured for this long is not healthy, and has an alert: twenty minutes up to the node's last verdict."""
HANDOVER_S = 600.0
"""When a silent node is heard again but gives no verdict, one alert ends, and the next follows within this time."""
BLIND_KINDS = {"silent", "no_verdict", "sensor_fault", "unmeasured"}
_STRIDE_MINUTES = 20
"""In a long wait, messages are stored and the hub works this often. Nodes are still heard every minute."""


class World:
    def __init__(self, hub):
        self.now = START
        self.hub = hub
        self.oracle = Oracle()
        self.nodes = {name: FieldNode(name, START) for name in STRUCTURES}
        self.failing = set()
        self.backup = None
        self.built = {}
        self._replaced = set()
        self._numbers = count(1)
        self._last_blind_alert = dict.fromkeys(STRUCTURES, 0.0)
        self._closed = {}
        """When a person last closed each kind of alert, by node."""
        hub.open_site(START)
        self.wait(1)

    def wait(self, minutes):
        for minute in range(1, minutes + 1):
            self.now += 60
            statuses = {name: node.live_a_minute(self.now) for name, node in self.nodes.items()}
            statuses = {
                name: status
                for name, status in statuses.items()
                if status and self.nodes[name].is_linked
            }
            for name in statuses:
                self.oracle.heard.setdefault(name, self.now)
            self.hub.hear(list(statuses), self.now)
            if minute == minutes or minute % _STRIDE_MINUTES == 0:
                self.hub.note_statuses(statuses, self.now)
                self._deliver([message for node in self.nodes.values() for message in node.send()])
                self.check()

    def change(self, node, minutes=1, **settings):
        """Set a node's measures or its other fields, and wait."""
        for name, value in settings.items():
            if name in LIMITS:
                self.nodes[node].measures[name] = value
            else:
                setattr(self.nodes[node], name, value)
        self.wait(minutes)

    def shock(self, node, peak):
        self.now += 1
        self.nodes[node].feel_shock(peak, self.now)
        self.wait(1)

    def restart_node(self, node):
        self.nodes[node].restart(self.now)
        self.wait(1)

    def send_again(self, node, last):
        known = self.oracle.count_readings()
        self._deliver(self.nodes[node].sent[-last:])
        sent = self.check() - BLIND_KINDS
        assert not sent or self.oracle.count_readings() > known, (
            f"A repeated message was told again: {sent}"
        )

    def restart_hub(self, down_minutes):
        for _ in range(down_minutes):
            self.now += 60
            for node in self.nodes.values():
                node.live_a_minute(self.now)
        self.hub.start(self.now)
        self.check()

    def back_up(self):
        self.hub.back_up()
        self.backup = (deepcopy(self.oracle), dict(self._closed))

    def restore(self):
        oracle, closed = self.backup
        restores = self.oracle.restores + 1
        self.oracle = deepcopy(oracle)
        self.oracle.restores = restores
        self._closed = dict(closed)
        self.built.clear()
        self.hub.restore(self.now)
        self.check()

    def set_failing(self, *targets):
        self.failing = set(targets)
        self.check()

    def handle(self, action, node, kind):
        """Acknowledge, shelve or close the open alert of `kind` on `node`, and return whether the hub allowed it."""
        alert = next(
            each
            for each in self.hub.open_alerts(self.now)
            if (each.node, each.kind) == (node, kind)
        )
        is_done = self.hub.handle(alert.id, action, self.now)
        if is_done and action == "close":
            standing = self.oracle.standing(node, kind)
            assert not standing, f"A standing alarm was closed: {standing}"
            self._closed[node, kind] = self.now
        assert is_done or action == "close", f"The hub refused to {action} an open alert"
        if is_done:
            self.oracle.note_handling(action, node, kind, self.now)
        self.check()
        return is_done

    def maintain(self, node, minutes):
        """Start maintenance or, with 0 minutes, end it."""
        self.now += 1
        self.hub.maintain(node, self.now + 60 * minutes, self.now)
        self.oracle.start_maintenance(node, self.now, self.now + 60 * minutes)
        self.check()

    def build(self, node, action):
        self.built[node] = (action, f"{next(self._numbers):012x}")
        self.hub.note_model(node, *self.built[node], self.now)
        self._check_baselines()
        self.check()

    def discard(self, node):
        _, model_id = self.built.pop(node)
        self.hub.note_model(node, "discard", model_id, self.now)
        self._check_baselines()
        self.check()

    def flash(self, node):
        action, model_id = self.built.pop(node)
        counter = next(self._numbers)
        self.hub.flash(node, model_id, counter, self.now)
        self.nodes[node].take_flash(model_id, counter, self.now)
        if action == "replace":
            self.nodes[node].score = 0.5
            self._replaced.add(node)
        self.wait(1)

    def check(self):
        """Let the hub work and send, and then hold it to the invariants. Return the kinds of alert that it sent."""
        kinds = set()
        self.hub.reconcile(self.now)
        for target in TARGETS:
            if target not in self.failing:
                for sent in self.hub.send(target, self.now):
                    self.oracle.note_message(target, sent.node, sent.kind, self.now)
                    kinds.add(sent.kind)
                untold = self.oracle.untold(target)
                assert not untold, f"Untold: {untold}"
        alerts = self.hub.open_alerts(self.now)
        nodes, structures = self.hub.states(self.now)
        for node, structure in STRUCTURES.items():
            self._check_healthy(node, nodes[node], structures[structure])
            self._check_blindness(node, {alert.kind for alert in alerts if alert.node == node})
        return kinds

    def _deliver(self, messages):
        self.hub.store(messages, self.now)
        for message in messages:
            self.oracle.receive(message, self.now)

    def _check_baselines(self):
        assert self.hub.retired_baselines() <= self._replaced, (
            "A baseline is retired, though none was flashed"
        )

    def _check_healthy(self, node, state, structure_state):
        age_s = self.now - self.oracle.last_measured(node, DAMAGE)
        if state == "healthy":
            assert age_s <= RECENT_S, f"{node} is healthy with no recent verdict"
            for measure in LIMITS:
                is_missing = self._unmeasured_s(node, f"{measure}_limit") > LONG_S
                assert not is_missing, f"{node} is healthy with no {measure}"
        if structure_state == "healthy":
            assert self._unmeasured_s(node, DAMAGE) <= LONG_S, (
                f"A structure is healthy with no verdict from {node}"
            )
            assert not self.oracle.standing(node, DAMAGE), (
                f"A structure is healthy with {node} in alarm"
            )

    def _check_blindness(self, node, open_kinds):
        if open_kinds & BLIND_KINDS:
            self._last_blind_alert[node] = self.now
        if self.now <= self._last_blind_alert[node] + HANDOVER_S:
            return
        for kind in (DAMAGE, *(f"{measure}_limit" for measure in LIMITS)):
            if self._unmeasured_s(node, kind) > LONG_S:
                since = self.oracle.last_measured(node, kind)
                closed = {
                    each
                    for (name, each), time in self._closed.items()
                    if name == node and time >= since
                }
                assert closed & BLIND_KINDS, f"{node} cannot measure {kind}, and has no alert"

    def _unmeasured_s(self, node, kind):
        """Count the time without a measurement, while the hub ran and the node was out of maintenance."""
        works_ended = max((until for _, until in self.oracle.maintenance[node]), default=0.0)
        first_heard = self.oracle.heard.get(node, self.now)
        return self.now - max(
            self.oracle.last_measured(node, kind), self.hub.started, works_ended, first_heard
        )
