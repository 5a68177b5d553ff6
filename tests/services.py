"""Debian's Mosquitto and PostgreSQL, started for a test on free loopback ports."""

import getpass
import os
import shutil
import signal
import socket
import subprocess
import tempfile
import threading
import time
from contextlib import contextmanager
from pathlib import Path

import pytest


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as trial:
        return trial.getsockname()[1]


def wait_for(condition, timeout_s=40, every_s=0.05):
    """The first true value of `condition()`."""
    deadline = time.monotonic() + timeout_s
    while not (value := condition()):
        assert time.monotonic() < deadline, f"still not true after {timeout_s} s"
        time.sleep(every_s)
    return value


def find_program(name, package, *folders):
    found = shutil.which(name, path=os.pathsep.join([*map(str, folders), os.environ["PATH"]]))
    if found is None:
        (pytest.fail if os.environ.get("CI") else pytest.skip)(
            f"{name} is missing: apt-get install {package}"
        )
    return found


class Process:
    """A child that can be killed and started again. `log` gathers what it prints, over all its lives."""

    def __init__(self, *words, **options):
        self.words, self.options = [str(word) for word in words], options
        self.child, self.log = None, ""

    def start(self):
        self.child = subprocess.Popen(
            self.words, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, **self.options
        )
        self._reader = threading.Thread(target=self._gather, args=[self.child.stdout], daemon=True)
        self._reader.start()
        return self

    @property
    def alive(self):
        return self.child is not None and self.child.poll() is None

    def stop(self, how=signal.SIGTERM):
        if self.alive:
            self.child.send_signal(how)
        return self.wait(20) if self.child else None

    def kill(self):
        self.stop(signal.SIGKILL)

    def wait(self, timeout_s=90):
        code = self.child.wait(timeout_s)
        self._reader.join(1)
        return code

    def wait_until_listening(self, port):
        def listening():
            assert self.alive, self.log
            with socket.socket() as probe:
                return probe.connect_ex(("127.0.0.1", port)) == 0

        wait_for(listening, every_s=0.02)
        return self

    def _gather(self, output):
        with output:
            for line in output:
                self.log += line.decode(errors="replace")


class Mosquitto(Process):
    """Open to anyone on loopback, unless it is given a site's own `config` and `port`."""

    def __init__(self, folder, *settings, config=None, port=None):
        self.port = port or free_port()
        self.url = f"{'mqtts' if config else 'mqtt'}://127.0.0.1:{self.port}"
        if config is None:
            config = folder / f"mosquitto-{self.port}.conf"
            usual = [f"user {getpass.getuser()}", "allow_anonymous true", "set_tcp_nodelay true"]
            config.write_text("\n".join([*usual, *settings, f"listener {self.port} 127.0.0.1\n"]))
        super().__init__(find_program("mosquitto", "mosquitto", "/usr/sbin"), "-c", config)

    def start(self):
        return super().start().wait_until_listening(self.port)


@contextmanager
def postgresql():
    """The URL of a new server's `postgres` database."""
    folders = sorted(Path("/usr/lib/postgresql").glob("*/bin"), reverse=True)
    initdb, server = (find_program(name, "postgresql", *folders) for name in ("initdb", "postgres"))
    with tempfile.TemporaryDirectory(prefix="spanwatch-pg-") as folder:
        options = {"cwd": folder}
        if os.geteuid() == 0:  # PostgreSQL refuses to run as root.
            shutil.chown(folder, "nobody")
            options["user"] = "nobody"
        making = [
            initdb,
            "-D",
            "data",
            "-U",
            "spanwatch",
            "-A",
            "trust",
            "-E",
            "UTF8",
            "--no-locale",
            "--no-sync",
        ]
        subprocess.run(making, check=True, capture_output=True, **options)
        port = free_port()
        process = Process(
            server, "-D", "data", "-h", "127.0.0.1", "-p", port, "-k", folder, **options
        ).start()
        try:
            wait_for(lambda: "ready to accept connections" in process.log)
            yield f"postgresql://spanwatch@127.0.0.1:{port}/postgres"
        finally:
            process.stop(signal.SIGINT)
