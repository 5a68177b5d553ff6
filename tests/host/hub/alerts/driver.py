"""Every call that the model-based test makes into the hub."""

import shutil
from itertools import groupby

import psycopg

from spanwatch_host.hub.domain.alerts.records import Action, Handling
from spanwatch_host.hub.domain.limits import OwnLimit
from spanwatch_host.hub.domain.structures import verdict
from spanwatch_host.hub.services.alerts import handling
from spanwatch_host.hub.services.alerts.reconciler import reconcile
from spanwatch_host.hub.services.ingest.decoding import read_batch
from spanwatch_host.hub.services.ingest.writer import EntryWriter
from spanwatch_host.hub.store import alerts, deliveries, episodes, flashes, history, nodes
from spanwatch_host.site.folder import Member
from spanwatch_shared.errors import InputError
from spanwatch_shared.protocol.messages import FlashOrder, encode_batch, to_json
from tests.host.hub.alerts.field import LIMITS, STRUCTURES

_PERSON = "Engineer"
_SHELVED_S = 7 * 86400.0
_REPEAT_S = 1e9
"""No reminders, which would hide an alarm that was not told as news."""


class HubDriver:
    def __init__(self, database, url):
        self._database = database
        self._url = url
        self._empty = f"{url.database}_empty"
        self._backup = f"{url.database}_backup"
        self._copy(url.database, self._empty)

    def open_site(self, now):
        """Start again from an empty store, with the nodes enrolled and their limits set."""
        self._copy(self._empty, self._url.database)
        with self._database.writing() as connection:
            nodes.store_members(
                connection, {name: Member(structure, "") for name, structure in STRUCTURES.items()}
            )
            for node in STRUCTURES:
                for measure, (lower, upper) in LIMITS.items():
                    handling.set_limit(
                        connection, node, OwnLimit(measure, (upper,), below=lower, alarm=True), now
                    )
        self.start(now)

    def start(self, now):
        self.started = now
        self._writer = EntryWriter()

    def back_up(self):
        self._copy(self._url.database, self._backup)

    def restore(self, now):
        self._copy(self._backup, self._url.database)
        with self._database.writing() as connection:
            episodes.doubt_standing(connection)
        self.start(now)

    def hear(self, names, now):
        with self._database.writing() as connection:
            nodes.mark_heard(connection, names, now)

    def note_statuses(self, statuses, now):
        with self._database.writing() as connection:
            nodes.store_statuses(connection, statuses, now)
            for node, status in statuses.items():
                self._writer.note_status(connection, node, status, now)

    def store(self, messages, now):
        """Store them as a node sends them: in batches of one run and kind, alerts ahead of reports."""
        batches = []
        in_turn = sorted(messages, key=lambda each: (each.node, each.kind))
        for (node, kind, run), group in groupby(
            in_turn, lambda each: (each.node, each.kind, each.run)
        ):
            batch, bad = read_batch(
                node, kind, encode_batch(to_json(run), [to_json(each.entry) for each in group])
            )
            assert not bad
            batches.append(batch)
        with self._database.writing() as connection:
            nodes.mark_heard(connection, {batch.node for batch in batches}, now)
            self._writer.store(connection, batches, now)

    def reconcile(self, now):
        with self._database.writing() as connection:
            reconcile(connection, now, hub_started=self.started)

    def send(self, target, now):
        with self._database.writing() as connection:
            pending = deliveries.pending(connection, target, now, _REPEAT_S)
            deliveries.record(connection, target, pending, now)
        return pending

    def open_alerts(self, now):
        with self._database.reading() as connection:
            return alerts.list_alerts(connection, now)

    def states(self, now):
        """Return the state of each node, and of each structure."""
        with self._database.reading() as connection:
            fleet = nodes.list_nodes(connection, now)
        structures = verdict.of_fleet(fleet, {})
        return {node.id: node.state for node in fleet}, {each.id: each.state for each in structures}

    def handle(self, alert, action, now):
        """Return whether the hub allowed it."""
        said = Handling(_PERSON, "Seen.", now + _SHELVED_S)
        try:
            with self._database.writing() as connection:
                handling.handle(connection, [alert], Action(action), said, now)
        except InputError:
            return False
        return True

    def retired_baselines(self):
        with self._database.reading() as connection:
            return set(history.relearnt_since(connection))

    def maintain(self, node, until, now):
        self._add_to_history(
            node, history.HistoryEntry("maintenance", _PERSON, "Works.", until=until), now
        )

    def note_model(self, node, action, model_id, now):
        with self._database.reading() as connection:
            in_force = history.baseline_of(connection, node)
        since = {"replace": now - 60, "extend": in_force.healthy_since}.get(action)
        self._add_to_history(
            node, history.HistoryEntry(action, _PERSON, "Repair.", since, model_id=model_id), now
        )

    def flash(self, node, model_id, counter, now):
        with self._database.writing() as connection:
            flashes.add_rollout(
                connection, [FlashOrder("site", node, counter, model_id.ljust(64, "0"), 1)], now
            )
        self.note_model(node, "flash", model_id, now)

    def _add_to_history(self, node, entry, now):
        with self._database.writing() as connection:
            history.add_to_history(connection, node, entry, now)

    def _copy(self, source, target):
        """Copy a whole database. The store connects again by itself, and keeps its compiled statements."""
        self._database.close()
        if self._url.get_backend_name() == "sqlite":
            shutil.copyfile(source, target)
            return
        server = self._url.set(drivername="postgresql", database="postgres")
        with psycopg.connect(str(server), autocommit=True) as connection:
            connection.execute(f"DROP DATABASE IF EXISTS {target}")
            connection.execute(f"CREATE DATABASE {target} TEMPLATE {source}")
