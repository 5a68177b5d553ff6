"""Whatever happens to nodes, messages, targets and the hub, in any order, the alerts keep three promises.

- Each episode of alarm outside maintenance, and each growth of 1.5 times over what was told, reaches every working
  target.
- No standing alarm can be closed.
- Nothing is healthy without a recent measurement, and what cannot measure for long raises an alert.

`World` checks them at every step. SPANWATCH_MODEL_MINUTES makes the test run for that long, on fresh seeds.
"""

import os
import secrets
import time

from hypothesis import HealthCheck, seed, settings
from hypothesis import strategies as st
from hypothesis.stateful import (
    RuleBasedStateMachine,
    initialize,
    precondition,
    rule,
    run_state_machine_as_test,
)

from spanwatch_shared.protocol.topics import Kind
from tests.host.hub.alerts.driver import HubDriver
from tests.host.hub.alerts.field import STRUCTURES
from tests.host.hub.alerts.oracle import TARGETS
from tests.host.hub.alerts.world import World

EXAMPLES = {"sqlite": 15, "postgresql": 3}
STEPS = 40

SCORES = st.sampled_from([2.2, 0.5, 0.5, 1.4, 2.9, 3.6, 5.0, 8.0])
PEAKS = st.sampled_from([2.0, 2.8, 3.9, 5.5, 7.7])
TILTS = st.sampled_from([0.105, 0.01, 0.01, 0.13, 0.17, 0.3, None])
STRAINS = st.sampled_from([410.0, 100.0, 100.0, 500.0, 600.0, -210.0, -300.0, -450.0, None])
MINUTES = st.sampled_from([1, 1, 1, 2, 5, 25, 65])
ACTIONS = st.sampled_from(["acknowledge", "shelve", "close"])
REACTIONS = st.none() | ACTIONS
KINDS = st.sampled_from([None, Kind.ALERTS, Kind.REPORTS])


class Site(RuleBasedStateMachine):
    """Most steps act on the node that was last turned to, so that several things happen to one node."""

    def __init__(self, hub):
        super().__init__()
        self.world = World(hub)

    @initialize(node=st.sampled_from(list(STRUCTURES)))
    def begin_at(self, node):
        self.node = node

    @rule(node=st.sampled_from(list(STRUCTURES)), score=SCORES)
    def turn_to(self, node, score):
        self.node = node
        self.world.change(node, score=score)

    @rule(minutes=MINUTES)
    def wait(self, minutes):
        self.world.wait(minutes)

    @rule(scores=st.lists(SCORES, min_size=1, max_size=3), loses=KINDS, reaction=REACTIONS)
    def score(self, scores, loses, reaction):
        for score in scores:
            self.world.change(self.node, score=score, loses=loses)
        self._react(reaction, "damage")

    @rule(scores=st.lists(SCORES, min_size=1, max_size=3), minutes=MINUTES)
    def score_in_an_outage(self, scores, minutes):
        for score in scores:
            self.world.change(self.node, minutes, score=score, is_linked=False)
        self.world.change(self.node, is_linked=True)

    @rule(peaks=st.lists(PEAKS, min_size=1, max_size=3).map(sorted), reaction=REACTIONS)
    def shock(self, peaks, reaction):
        for peak in peaks:
            self.world.shock(self.node, peak)
        self._react(reaction, "event")

    @rule(tilt=TILTS, minutes=MINUTES, reaction=REACTIONS)
    def tilt(self, tilt, minutes, reaction):
        self.world.change(self.node, minutes, tilt=tilt)
        self._react(reaction, "tilt_limit")

    @rule(strain=STRAINS, minutes=MINUTES, reaction=REACTIONS)
    def strain(self, strain, minutes, reaction):
        self.world.change(self.node, minutes, strain=strain)
        self._react(reaction, "strain_limit")

    @rule(has_fault=st.booleans(), minutes=MINUTES)
    def sensor(self, has_fault, minutes):
        self.world.change(self.node, minutes, has_fault=has_fault)

    @rule(power=st.sampled_from(["on", "off", "flickering"]), minutes=MINUTES)
    def power(self, power, minutes):
        self.world.change(self.node, minutes, power=power)

    @rule(is_linked=st.booleans(), minutes=MINUTES)
    def link(self, is_linked, minutes):
        self.world.change(self.node, minutes, is_linked=is_linked)

    @rule(loses=KINDS, delays=KINDS)
    def lose_or_delay(self, loses, delays):
        self.world.change(self.node, loses=loses, delays=delays)

    @rule()
    def repair(self):
        self.world.change(
            self.node, power="on", is_linked=True, has_fault=False, loses=None, delays=None
        )

    @rule(last=st.sampled_from([1, 5, 100]))
    def send_again(self, last):
        self.world.send_again(self.node, last)

    @rule()
    def restart_node(self):
        self.world.restart_node(self.node)

    @rule(down_minutes=st.sampled_from([0, 5, 65]))
    def restart_hub(self, down_minutes):
        self.world.restart_hub(down_minutes)

    @rule()
    def back_up(self):
        self.world.back_up()

    @precondition(lambda self: self.world.backup)
    @rule()
    def restore(self):
        self.world.restore()

    @rule(unseen=SCORES, score=SCORES)
    def restore_past_a_change(self, unseen, score):
        self.world.back_up()
        self.world.change(self.node, score=unseen)
        self.world.restore()
        self.world.change(self.node, score=score)

    @rule(failing=st.sampled_from([(), (), TARGETS[:1], TARGETS]))
    def fail(self, failing):
        self.world.set_failing(*failing)

    @rule(action=ACTIONS, place=st.integers(0, 5))
    def handle_one(self, action, place):
        if alerts := self._open_alerts():
            self.world.handle(action, *alerts[place % len(alerts)])

    @rule(action=ACTIONS)
    def handle_all(self, action):
        for alert in self._open_alerts():
            if alert in self._open_alerts():
                self.world.handle(action, *alert)

    @rule(minutes=st.sampled_from([0, 3, 30]))
    def maintain(self, minutes):
        self.world.maintain(self.node, minutes)

    @rule(action=st.sampled_from(["extend", "replace"]))
    def build(self, action):
        self.world.build(self.node, action)

    @precondition(lambda self: self.world.built)
    @rule()
    def discard(self):
        self.world.discard(min(self.world.built))

    @precondition(lambda self: self.world.built)
    @rule()
    def flash(self):
        self.world.flash(min(self.world.built))

    def _react(self, action, kind):
        for alert in self._open_alerts():
            if action and alert[1] == kind:
                self.world.handle(action, *alert)

    def _open_alerts(self):
        return sorted(
            (alert.node, alert.kind) for alert in self.world.hub.open_alerts(self.world.now)
        )


def test_alerts_keep_their_promises_whatever_happens(database, url):
    hub = HubDriver(database, url)
    examples = EXAMPLES[url.get_backend_name()]
    chosen = settings(
        max_examples=examples, stateful_step_count=STEPS, suppress_health_check=list(HealthCheck)
    )
    ends = time.monotonic() + 60 * float(os.environ.get("SPANWATCH_MODEL_MINUTES", 0))
    number = int(os.environ.get("SPANWATCH_MODEL_SEED", 0))
    while True:
        print(f"SPANWATCH_MODEL_SEED={number}")
        run_state_machine_as_test(seed(number)(lambda: Site(hub)), settings=chosen)
        if time.monotonic() >= ends:
            break
        number = secrets.randbits(32)
