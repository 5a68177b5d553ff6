"""Builds the node's real Dockerfile for arm64 on an unpacked root, so that no image registry is needed."""

import os
import secrets
import shutil
from pathlib import Path

from tests.arm.emulation import run
from tests.services import find_program

BASE, IMAGE = "localhost/spanwatch-test-base", "localhost/spanwatch-test-node"
ENVIRONMENT = ["QEMU_CPU=cortex-a53", "PATH=/usr/local/bin:/usr/sbin:/usr/bin"]


def has_docker_engine():
    return shutil.which("docker") and (
        os.environ.get("DOCKER_HOST") or Path("/var/run/docker.sock").is_socket()
    )


def _build_options(project):
    arguments = [
        f"--build-arg={each}" for each in (f"BASE={BASE}", "WHEELS=wheels", "ENGINES=litert,onnx")
    ]
    return [
        "--platform=linux/arm64",
        *arguments,
        "-t",
        IMAGE,
        "-f",
        project / "docker/node.Dockerfile",
        project,
    ]


class Docker:
    """The engine must be able to run arm64 programs already."""

    def __init__(self, root, project):
        self._label = f"spanwatch-test={secrets.token_hex(4)}"
        run("tar", "-cf", archive := root.with_suffix(".tar"), "-C", root, ".")
        run(
            "docker",
            "import",
            "--platform=linux/arm64",
            *(f"--change=ENV {e}" for e in ENVIRONMENT),
            archive,
            BASE,
        )
        run("docker", "build", *_build_options(project))

    def command(self, shared, program):
        options = ["--rm", "--platform=linux/arm64", "--network=host", f"--label={self._label}"]
        return [
            "docker",
            "run",
            *options,
            f"--volume={shared}:/node",
            f"--entrypoint={program}",
            IMAGE,
        ]

    def close(self):
        for container in run("docker", "ps", "-aq", f"--filter=label={self._label}").stdout.split():
            run("docker", "rm", "--force", container)
        run("docker", "rmi", IMAGE, BASE)


class Buildah:
    def __init__(self, root, project, inside):
        self._store = root.with_name("images")
        store = [
            f"--root={self._store}/root",
            f"--runroot={self._store}/run",
            "--storage-driver=vfs",
        ]
        self._buildah = buildah = [*inside, find_program("buildah", "buildah"), *store]
        base = run(*buildah, "from", "scratch").stdout.strip()
        run(*buildah, "add", base, root, "/")
        run(*buildah, "config", "--arch=arm64", *(f"--env={each}" for each in ENVIRONMENT), base)
        run(*buildah, "commit", "--rm", base, BASE)
        run(
            *buildah,
            "build",
            "--isolation=chroot",
            "--network=host",
            "--pull-never",
            *_build_options(project),
        )
        self._container = run(*buildah, "from", "--pull-never", IMAGE).stdout.strip()

    def command(self, shared, program):
        options = ["--isolation=chroot", "--network=host", f"--volume={shared}:/node"]
        return [*self._buildah, "run", *options, self._container, "--", program]

    def close(self):
        shutil.rmtree(self._store)
