import io
import json
from pathlib import Path
from zipfile import ZipFile

import pytest

from spanwatch_shared.bundle import decode_bundle

JANUARY = 1_768_000_000


@pytest.mark.parametrize(
    ("first_time", "frozen"), [(JANUARY, True), (JANUARY + 180 * 86400, False)]
)
def test_an_old_bundle_keeps_its_guard_against_a_thaw_if_it_is_of_the_winter(first_time, frozen):
    with ZipFile(Path(__file__).with_name("0.2.0") / "bridge.swm") as stored:
        members = {name: stored.read(name) for name in stored.namelist()}
    manifest = json.loads(members["manifest.json"])
    manifest["model"]["origin"] |= {"first_time": first_time, "last_time": first_time + 3600}
    with ZipFile(dated := io.BytesIO(), "w") as archive:
        for name, content in (members | {"manifest.json": json.dumps(manifest)}).items():
            archive.writestr(name, content)
    assert decode_bundle(dated.getvalue(), "It").baseline.frequencies.may_be_frozen is frozen
