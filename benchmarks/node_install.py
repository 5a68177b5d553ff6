"""The size of an installed node: sudo python -m benchmarks.node_install

It runs the installer's own script, offline, in unpacked Debian roots: amd64 as it is, and arm64 under emulation.
Python itself, which Raspberry Pi OS has already, is not counted.
"""

import tempfile
from pathlib import Path

from tests.arm.emulation import arm_namespace, entering, new_root, project_with_wheels, run


def main():
    with tempfile.TemporaryDirectory() as scratch, arm_namespace() as inside:
        for architecture in ("arm64", "amd64"):
            root = new_root(Path(scratch, architecture), "trixie", architecture)
            project_with_wheels(root / "project", architecture, "3.13")
            for engines in ("numpy", "litert"):
                script = [
                    "/project/deploy/environment.sh",
                    f"/opt/{engines}",
                    engines,
                    "/project/wheels",
                ]
                run(*entering(root, inside, "cortex-a53", offline=True), *script)
                size = int(
                    run(
                        "du", "--summarize", "--block-size=1", root / "opt" / engines
                    ).stdout.split()[0]
                )
                print(f"{architecture}, {engines}: {size / 1e6:.0f} MB on disk", flush=True)


if __name__ == "__main__":
    main()
