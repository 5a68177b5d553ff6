"""Debian's ARM roots under QEMU, in a namespace of their own: nothing is registered for the whole machine."""

import hashlib
import os
import shutil
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

from tests.services import find_program

CHECKOUT = Path(__file__).parents[2]
CACHE = Path(os.environ.get("XDG_CACHE_HOME", Path.home() / ".cache")) / "spanwatch" / "roots"
ESSENTIALS = "base-files base-passwd bash coreutils dash diffutils libc-bin libstdc++6 passwd python3 sed util-linux"
_ELF_MACHINES = {"aarch64": (2, 0xB7), "arm": (1, 0x28)}


def run(*words, expect=0, **options):
    done = subprocess.run(
        [*map(str, words)], capture_output=True, text=True, timeout=900, **options
    )
    assert done.returncode == expect, done.stdout[-3000:] + done.stderr[-3000:]
    return done


def unpacked(suite, architecture, packages):
    """Debian's `packages` and all that they depend on, from apt's own mirror. They are kept between runs."""
    folder = CACHE / f"{suite}-{architecture}-{hashlib.sha256(packages.encode()).hexdigest()[:8]}"
    if not folder.exists():
        mirrors = run(
            "apt-get", "indextargets", "--format", "$(REPO_URI)", "Label: Debian"
        ).stdout.split()
        assert mirrors, "apt knows no Debian mirror. Run apt-get update."
        partial = folder.with_suffix(".partial")
        shutil.rmtree(partial, ignore_errors=True)
        CACHE.mkdir(parents=True, exist_ok=True)
        options = ["--variant=extract", f"--arch={architecture}", f"--include={packages}"]
        options += ["--aptopt=Acquire::Retries 3", "--skip=check/qemu"]
        run(
            find_program("mmdebstrap", "mmdebstrap"),
            *options,
            suite,
            partial,
            f"deb {mirrors[0]} {suite} main",
        )
        partial.rename(folder)
    return folder


def new_root(folder, suite, architecture, packages=""):
    """Unpacking runs no package's scripts, which would take minutes under emulation. This does what the node needs."""
    run("cp", "-a", unpacked(suite, architecture, f"{ESSENTIALS} {packages}".strip()), folder)
    for name in ("bin", "sbin", "lib"):
        if not (folder / name).exists():
            (folder / name).symlink_to(f"usr/{name}")
    for name in ("passwd", "group"):
        shutil.copy(folder / f"usr/share/base-passwd/{name}.master", folder / "etc" / name)
    for library in [*folder.glob("usr/lib/*/blas/*.so.3"), *folder.glob("usr/lib/*/lapack/*.so.3")]:
        (library.parents[1] / library.name).symlink_to(library.relative_to(library.parents[1]))
    for library in folder.glob(f"usr/lib/python{sys.version_info.major}.{sys.version_info.minor}"):
        run(
            sys.executable, "-m", "compileall", "-q", library
        )  # Byte code is the same on every processor.
    return folder


@contextmanager
def arm_namespace():
    """The words that run a command where ARM programs work. It takes root, and Linux 6.7 for a binfmt_misc of its own.

    QEMU is Trixie's: under Bookworm's, LiteRT and onnxruntime read the host's /proc/cpuinfo, and crash.
    """
    qemu = (
        unpacked("trixie", run("dpkg", "--print-architecture").stdout.strip(), "qemu-user")
        / "usr/bin"
    )
    words = ["unshare", "--user", "--mount", "sh", "-c", "echo; read _"]
    with subprocess.Popen(words, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as holder:
        assert holder.stdout.readline(), "This kernel allows no user namespace."
        for name in ("uid_map", "gid_map"):
            Path(f"/proc/{holder.pid}/{name}").write_text("0 0 65536")
        inside = ["nsenter", f"--target={holder.pid}", "--user", "--mount", "nice", "-n4"]
        run(*inside, "mount", "-t", "binfmt_misc", "none", "/proc/sys/fs/binfmt_misc")
        for name, (elf_class, machine) in _ELF_MACHINES.items():
            magic = b"\x7fELF" + bytes([elf_class, 1, 1, *[0] * 9, 2, 0, machine, 0])
            mask = bytes([*[0xFF] * 7, 0, *[0xFF] * 8, 0xFE, 0xFF, 0xFF, 0xFF])
            pattern = ":".join("".join(f"\\x{byte:02x}" for byte in each) for each in (magic, mask))
            run(
                *inside,
                "tee",
                "/proc/sys/fs/binfmt_misc/register",
                input=f":{name}:M::{pattern}:{qemu}/qemu-{name}:OF",
            )
        # When the first process of a PID namespace is killed, none of its children is left behind.
        yield [*inside, "unshare", "--mount", "--pid", "--fork", "--kill-child", "--mount-proc"]


def project_with_wheels(folder, *target):
    """A copy of what a node is installed from, with `wheels` filled for the `target` as the manual says."""
    for name in ("shared", "edge", "host", "deploy", "docker"):
        shutil.copytree(
            CHECKOUT / name, folder / name, ignore=shutil.ignore_patterns("__pycache__")
        )
    for name in ("pyproject.toml", "constraints.txt", "README.md", ".dockerignore"):
        shutil.copy(CHECKOUT / name, folder)
    run(
        folder / "deploy/wheels.sh",
        folder / "wheels",
        *target,
        env=os.environ | {"PYTHON": sys.executable},
    )
    return folder


def entering(root, inside, cpu, *, offline=False):
    """The words that run a command in `root`, as its root user, with none of this machine's environment."""
    # The shell stays as the first process: one that changes its user would no longer die with its parent.
    script = 'mount --rbind /dev "$0/dev" && mount -t proc proc "$0/proc" && /usr/sbin/chroot "$0" "$@"; exit $?'
    environment = [
        "env",
        "-i",
        f"QEMU_CPU={cpu}",
        "PATH=/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin",
    ]
    return [*inside, *["unshare", "--net"] * offline, *environment, "sh", "-c", script, root]
