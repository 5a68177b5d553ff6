"""The installer in a 32-bit Bookworm root, on an emulated Cortex-A7, with the oldest libraries that a node may have."""

from tests.arm import journey
from tests.arm.emulation import entering, new_root, project_with_wheels, run
from tests.models import small_bundle
from tests.services import free_port, wait_for


def test_a_node_installed_offline_keeps_its_model_and_outbox_through_an_upgrade(
    inside, site, tmp_path
):
    root = new_root(
        tmp_path / "root", "bookworm", "armhf", "python3-cryptography python3-numpy systemd"
    )
    project_with_wheels(root / "project", "armhf", "3.11")
    journey.enroll(site, "pi-2", root / "pi-2")
    journey.enroll(site, "other", root / "other")
    install = [*entering(root, inside, "cortex-a7", offline=True), "/project/deploy/install.sh"]
    node_command = [*entering(root, inside, "cortex-a7"), "spanwatch-node"]

    run(*install, "--wheels", "/project/wheels", "/pi-2")
    assert (root / "etc/systemd/system/multi-user.target.wants/spanwatch-node.service").is_symlink()
    password = (root / "etc/spanwatch-node/password").stat()
    assert password.st_mode & 0o777 == 0o600 and password.st_uid != 0
    journey.take_a_flash(site, "pi-2", [*node_command, "run"], small_bundle())
    cut_off = [*node_command, "run", "--speed", 0, "--broker", f"mqtts://127.0.0.1:{free_port()}"]
    journey.stop(journey.start_until(site, cut_off, "replay has ended"))
    assert site.reports("pi-2") == []
    assert {path.stat().st_uid for path in (root / "var/lib/spanwatch-node").rglob("*")} == {
        password.st_uid
    }

    (root / "private").mkdir(mode=0o700)
    timing = run(
        *node_command[:-1], "sh", "-c", "cd /private && spanwatch-node bench --engine numpy"
    ).stdout
    assert "armv7l" in timing and " MB" in timing

    config = root / "etc/spanwatch-node/node.toml"
    config.write_text(edited := config.read_text() + "speed = 0.01\n")
    assert "this is node pi-2, not other" in run(*install, "/other", expect=2).stderr
    assert "no wheel of pip" in run(*install, "--wheels", "/other", expect=2).stderr
    [old] = root.glob("opt/spanwatch-node/release-*")
    run(*install, "--wheels", "/project/wheels", "/pi-2")
    [new] = root.glob("opt/spanwatch-node/release-*")
    assert new != old and config.read_text() == edited

    journey.start_until(site, [*node_command, "run"], f"model {small_bundle().model_id} on numpy")
    wait_for(
        lambda: len(site.reports("pi-2")) == len(journey.recording()) // 6000, journey.PATIENCE_S
    )
    journey.assert_verdicts_match_the_hosts(site, "pi-2", "numpy", small_bundle())
