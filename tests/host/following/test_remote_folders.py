"""Against moto's S3 server and OpenSSH, both on loopback."""

import getpass
import os
import subprocess
from pathlib import Path

import pytest
from moto.server import ThreadedMotoServer
from pyarrow.fs import S3FileSystem

from spanwatch_host.following.folders import open_folder
from spanwatch_shared.errors import InputError
from tests.host.following.test_following import FILE_S, content, log
from tests.logger import START, dated, put
from tests.services import Process, find_program, free_port


@pytest.fixture
def bucket(monkeypatch):
    port = free_port()
    for name, value in {
        "AWS_ENDPOINT_URL": f"http://127.0.0.1:{port}",
        "AWS_ACCESS_KEY_ID": "dummy-id",
        "AWS_SECRET_ACCESS_KEY": "dummy-secret",
        "AWS_DEFAULT_REGION": "us-east-1",
        "AWS_EC2_METADATA_DISABLED": "true",
    }.items():
        monkeypatch.setenv(name, value)
    server = ThreadedMotoServer("127.0.0.1", port, verbose=False)
    server.start()
    client = S3FileSystem(endpoint_override=f"http://127.0.0.1:{port}", allow_bucket_creation=True)
    client.create_dir("site")
    yield client
    server.stop()


def test_a_bucket_is_followed_as_a_folder_is(follower, bucket):
    def upload(name, data):
        with bucket.open_output_stream(f"site/pier/{name}") as file:
            file.write(data)

    follower.place = "s3://site/pier/"
    for number, path in enumerate(log(follower, 0, 1)):
        upload(f"day {number}/{path.name}", content(number))
        follower.run()
    upload(dated(START, "again"), content(0))
    follower.run()
    assert follower.agrees_with_score()
    assert follower.told()["repeated_file"].startswith("s3://site/pier/again")
    assert not list((follower.config.state / "fetched").rglob("*.csv"))

    follower.place = "s3://absent"
    with pytest.raises(InputError, match="s3://absent cannot be listed"):
        follower.run()


@pytest.fixture
def sftp_port(tmp_path, monkeypatch):
    """A server for this user alone, who has a new home with a key and no known host."""
    sshd = find_program("sshd", "openssh-server", "/usr/sbin")
    if os.geteuid() == 0:
        Path("/run/sshd").mkdir(exist_ok=True)
    keys = tmp_path / "home/.ssh"
    keys.mkdir(parents=True)
    for name in ("id_ed25519", "host"):
        subprocess.run(["ssh-keygen", "-qt", "ed25519", "-N", "", "-f", keys / name], check=True)
    monkeypatch.setenv("HOME", str(keys.parent))
    monkeypatch.delenv("SSH_AUTH_SOCK", raising=False)
    port = free_port()
    settings = (
        f"ListenAddress 127.0.0.1:{port}\nHostKey {keys}/host\nAuthorizedKeysFile {keys}/id_ed25519.pub\n"
        "PidFile none\nStrictModes no\nPasswordAuthentication no\nSubsystem sftp internal-sftp\n"
    )
    server = Process(sshd, "-De", "-f", put(tmp_path / "sshd_config", settings.encode())).start()
    yield server.wait_until_listening(port) and port
    server.kill()


def test_an_sftp_server_is_followed_only_with_its_known_key(follower, sftp_port, monkeypatch):
    monkeypatch.setenv("SPANWATCH_SFTP_PASSWORD", "hunter2")
    follower.place = f"sftp://{getpass.getuser()}@127.0.0.1:{sftp_port}{follower.folder}"
    log(follower, 0)
    put(follower.folder / "next" / dated(START + FILE_S), content(1))
    keys = Path.home() / ".ssh"

    def trust(name):
        (keys / "known_hosts").write_text(f"[127.0.0.1]:{sftp_port} {(keys / name).read_text()}")

    with pytest.raises(InputError, match="not found in known_hosts"):
        follower.run()
    trust("id_ed25519.pub")
    with pytest.raises(InputError, match="does not match"):
        follower.run()
    trust("host.pub")
    follower.run()
    assert follower.agrees_with_score()


@pytest.mark.parametrize(
    "address",
    [
        "sftp://ann:hunter2@127.0.0.1/data",
        "sftp://ann:hunter2/x@127.0.0.1/data",
        "s3://id:hunter2@site",
        "s3://site?secret=hunter2",
        "ftp://ann:hunter2@127.0.0.1",
    ],
)
def test_a_secret_in_an_address_is_refused_and_not_repeated(address, tmp_path):
    with pytest.raises(InputError) as refusal:
        open_folder(address, tmp_path)
    assert "hunter2" not in str(refusal.value)
