import os

import pytest
from cryptography import x509

from spanwatch_host.hub.store.database import database_url
from spanwatch_host.site import enrolment, mosquitto
from spanwatch_host.site.client import HubClient
from spanwatch_host.site.folder import Site
from spanwatch_shared.errors import InputError
from tests.rig import Rig
from tests.services import Process, free_port, wait_for


@pytest.fixture
def site(tmp_path):
    site = Site(tmp_path / "site")
    enrolment.init_site(site, ["hub.example", "192.0.2.7"])
    return site


def test_everything_secret_has_mode_0600(site):
    enrolment.enroll(site, "pier", "B1")
    files = [path for path in site.folder.rglob("*") if path.is_file() and path.stat().st_size]
    readable = {path.name for path in files if path.stat().st_mode & 0o077}
    assert len(files) > 12 and readable <= {"ca.crt", "server.crt", "signing.pub", "node.toml"}


def test_renewal_keeps_the_ca_and_is_valid_for_a_node_that_boots_in_the_past(site):
    before, authority = site.certificate.read_bytes(), site.ca.read_bytes()
    enrolment.renew(site, ["new.example"])
    certificate = x509.load_pem_x509_certificate(site.certificate.read_bytes())
    certificate.verify_directly_issued_by(x509.load_pem_x509_certificate(authority))
    assert site.certificate.read_bytes() != before and certificate.not_valid_before_utc.year == 1970
    assert (
        x509.DNSName("new.example")
        in certificate.extensions.get_extension_for_class(x509.SubjectAlternativeName).value
    )


def test_nothing_is_overwritten_by_accident(site):
    folder = enrolment.enroll(site, "pier", "B1")
    before = (folder / "password").read_text(), site.ca_key.read_text()
    for again in (
        lambda: enrolment.init_site(site, ["other.example"]),
        lambda: enrolment.enroll(site, "pier", "B1"),
        lambda: enrolment.enroll(site, "Pier", "B1"),
        lambda: enrolment.enroll(site, "deck", "B1", out=folder),
        lambda: enrolment.enroll(site, "deck", "B1", replacing=True),
    ):
        with pytest.raises(InputError):
            again()
    assert ((folder / "password").read_text(), site.ca_key.read_text()) == before


def test_the_hub_makes_no_new_key_after_it_has_gone_to_the_workstation(site, tmp_path):
    enrolment.hand_to_workstation(site, tmp_path / "desk")
    site.create()
    assert not site.signing_key.exists()
    assert Site(tmp_path / "desk").public_key.read_bytes() == site.public_key.read_bytes()


def test_a_reload_reaches_the_sites_own_broker_alone_even_after_a_second_failed_to_start(tmp_path):
    site, port = Site(tmp_path / "site"), free_port()
    enrolment.init_site(site, ["127.0.0.1"], mqtt_port=port)
    with Rig(tmp_path) as rig:
        other, editor = (
            rig.start_broker().broker,
            rig.own(Process("tail", "-f", mosquitto.config_file(site))),
        )
        assert not mosquitto.reload(site)
        own = rig.start_broker(config=mosquitto.config_file(site), port=port).broker
        assert rig.own(Process(*own.words)).wait() != 0
        assert mosquitto.reload(site)
        wait_for(lambda: "Reloading config" in own.log)
        assert editor.alive and "Reloading config" not in other.log


def test_secrets_stay_out_of_arguments_and_off_plain_http(site):
    with pytest.raises(InputError, match="unencrypted"):
        HubClient(site, "http://hub.example:8080")
    with pytest.raises(InputError, match="pgpass"):
        database_url("postgresql://a:secret@localhost/hub", site.folder)


def test_root_changes_nothing_in_another_users_site(site, monkeypatch):
    if os.geteuid() == 0:
        os.chown(site.folder, 65534, 65534)
    monkeypatch.setattr(os, "geteuid", lambda: 0)
    with pytest.raises(InputError, match="sudo -iu"):
        enrolment.enroll(site, "late", "B-12")
    assert "late" not in site.settings().nodes


def test_a_newer_site_is_refused(site):
    site.settings_file.write_text('{"format": 2}')
    with pytest.raises(InputError, match="newer"):
        site.settings()
