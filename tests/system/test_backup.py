import shutil
import zipfile
from contextlib import closing
from dataclasses import replace

import pytest

from spanwatch_host.hub.services.backup import back_up, restore
from spanwatch_host.hub.store import alerts, hours
from spanwatch_host.hub.store.database import Database, database_url
from spanwatch_host.site import enrolment, mosquitto
from spanwatch_host.site.folder import Site
from spanwatch_shared.errors import InputError
from spanwatch_shared.protocol.topics import Kind
from tests.commands import spanwatch
from tests.host.hub.storing import ALARM, NOW, pack, store, write
from tests.models import small_bundle
from tests.rig import a_run, an_entry, seasonal_reports
from tests.services import postgresql, wait_for


def files_of(site):
    found = (
        path
        for path in site.folder.rglob("[!.]*")
        if path.is_file() and not path.name.startswith(("hub.db", "site.json"))
    )
    return {
        path.relative_to(site.folder): (path.read_bytes(), path.stat().st_mode & 0o077)
        for path in found
    }


def test_a_running_hub_is_restored_whole_and_flashes_again_from_an_old_backup(rig, span):
    site, backup, other = (
        ["--site", rig.site.folder],
        rig.folder / "backup.zip",
        rig.folder / "other.swm",
    )
    other.write_bytes(small_bundle(1).encoded)
    rig.start_broker().start_hub()
    rig.start_node("pier", "--stdin", "--channels", "x,y,z", "--stall-s", 600, stdin=-1)
    wait_for(lambda: rig.node("pier").get("online"))
    spanwatch("flash", span.model, *site, "--node", "pier")
    rig.deliver("old", "reports", seasonal_reports(500, NOW))
    spanwatch("backup", *site, "--out", backup)
    settings, files, reports = rig.site.settings(), files_of(rig.site), rig.reports("old")
    spanwatch("flash", other, *site, "--node", "pier")
    rig.hub.stop()
    assert "not empty" in spanwatch("restore", backup, *site, expect=2).stderr
    shutil.rmtree(rig.site.folder)
    spanwatch("restore", backup, *site)
    assert files_of(rig.site) == files and replace(rig.site.settings(), restore_id="") == settings
    assert {"signing.key", "hub.token", "bundles"} < {path.parts[0] for path in files}
    assert backup.stat().st_mode & 0o077 == rig.site.folder.stat().st_mode & 0o077 == 0
    rig.start_hub()
    assert rig.reports("old") == reports
    wait_for(lambda: rig.node("pier")["status"]["model_id"] == small_bundle(1).model_id)
    spanwatch("flash", span.model, *site, "--node", "pier")
    wait_for(lambda: rig.node("pier")["status"]["model_id"] == small_bundle().model_id)


def test_a_site_goes_to_postgresql_and_back_and_to_a_new_folder(tmp_path):
    first, second, third = (Site(tmp_path / name) for name in "abc")
    enrolment.init_site(first, ["localhost"])
    with closing(Database(database_url("", first.folder / "hub.db"))) as database:
        store(database, a_run(), seasonal_reports(100, NOW - 7200))
        store(database, a_run(), [an_entry(1, ALARM)], Kind.ALERTS)
        pack(database)
        hours.refresh(database, NOW)
        back_up(first, tmp_path / "a.zip")
    with postgresql() as url:
        restore(tmp_path / "a.zip", second, url)
        with closing(Database(database_url(url, tmp_path))) as database:
            store(database, a_run(), [an_entry(1, ALARM)], Kind.ALERTS, node="new")
        with pytest.raises(InputError, match="holds a site already"):
            restore(tmp_path / "a.zip", third, url)
        back_up(second, tmp_path / "b.zip")
    restore(tmp_path / "b.zip", third)
    assert str(third.certificate) in mosquitto.config_file(third).read_text()
    with closing(
        Database(database_url(third.settings().database, third.folder / "hub.db"))
    ) as database:
        assert [alert.node for alert in write(database, alerts.list_alerts, NOW)] == [
            "new",
            "pier",
        ]
        assert write(database, hours.read_hours, "pier", 0, NOW).count("score").sum() == 100


def test_a_backup_that_would_fill_the_disk_is_refused_before_it_is_unpacked(tmp_path):
    with zipfile.ZipFile(tmp_path / "huge.zip", "w") as archive:
        archive.writestr("spanwatch-backup.json", '{"format": 1}')
        archive.writestr("hub.db", "")
        archive.getinfo("hub.db").file_size = 10**15
    said = spanwatch("restore", tmp_path / "huge.zip", "--site", tmp_path / "site", expect=2).stderr
    assert "unpacks to 1,000,000,000 MB" in said and not any((tmp_path / "site").iterdir())


def test_a_cut_or_newer_backup_is_refused_and_leaves_nothing(tmp_path):
    site, target, backup = Site(tmp_path / "site"), Site(tmp_path / "new"), tmp_path / "backup.zip"
    site.create()
    back_up(site, backup)
    backup.write_bytes(backup.read_bytes()[:-50])
    with pytest.raises(InputError, match="not a whole backup"):
        restore(backup, target)
    with zipfile.ZipFile(backup, "w") as archive:
        archive.writestr("spanwatch-backup.json", '{"format": 2}')
    with pytest.raises(InputError, match="newer"):
        restore(backup, target)
    assert not any(target.folder.iterdir())
