import json
from contextlib import closing
from dataclasses import replace
from types import SimpleNamespace

import pytest

from spanwatch_edge.config import Config
from spanwatch_edge.updates import models
from spanwatch_host.following import arrivals, source, turns
from spanwatch_host.following.folders import open_folder
from spanwatch_host.following.ledger import Ledger
from spanwatch_host.following.notices import Notices
from spanwatch_host.recordings import ReadOptions
from spanwatch_shared.protocol.messages import to_json
from tests.logger import put, scored
from tests.models import small_bundle


class Follower:
    """The real source, monitor and ledger, with an uplink that is never started: messages stay in the journal."""

    def __init__(self, home):
        self.folder = home / "logger"
        self.folder.mkdir()
        self.place = str(self.folder)
        model = put(home / "model.swm", small_bundle().encoded)
        self.config = Config(id="pier", state=home / "state", model=model, engine="numpy")
        self.config.state.mkdir()

    def run(self, *, blocks=None, has_model=True, **options):
        """Work until nothing is left, or drop everything after so many `blocks`, as a kill does."""
        config = self.config if has_model else replace(self.config, model=None)
        with closing(Ledger(config.state)) as ledger:
            folder = open_folder(self.place, config.state)
            folder.poll_s = 0
            made = source.FolderSource(
                folder, config, ReadOptions(**options), ledger, Notices(folder), once=False
            )
            count = SimpleNamespace(idle=0, blocks=0)

            def read(read=made.read):
                block = read()
                count.blocks += len(block.samples) > 0
                count.idle = 0 if len(block.samples) else count.idle + 1
                return block

            made.read = read
            made.monitor.run(lambda: count.idle > 30 or count.blocks == blocks)
            made.uplink._outbox.close()
        with closing(Ledger(config.state)) as ledger:
            self._messages = ledger.unsent()
        self.interval_s = made.uplink.file_interval_s

    def sent(self, kind):
        return [json.loads(each.encoded)["body"] for each in self._messages if each.kind == kind]

    def told(self):
        """The alerts about files, by kind."""
        return {
            each["kind"]: each["message"] for each in self.sent("alerts") if "file" in each["kind"]
        }

    def agrees_with_score(self, places=None, **options):
        reports = scored(small_bundle(), places or self.folder, ReadOptions(**options))
        expected = [json.loads(to_json(each)) | {"end_s": 0} for each in reports]
        assert expected
        assert [each | {"end_s": 0} for each in self.sent("reports")] == expected
        return True


@pytest.fixture
def follower(tmp_path, monkeypatch):
    for module, names in (
        (arrivals, "SETTLE_S _REST"),
        (turns, "CALM_S"),
        (source, "CONNECT_S _IDLE_S _COMMIT_EVERY_S"),
    ):
        for name in names.split():
            monkeypatch.setattr(module, name, 0)
    monkeypatch.setattr(
        models, "load_bundle", lambda _: small_bundle()
    )  # Its tables are made once.
    return Follower(tmp_path)
