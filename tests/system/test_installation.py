"""The product from a built wheel, away from the checkout."""

import os
import subprocess
import sys
import sysconfig
from pathlib import Path
from zipfile import ZipFile

import numpy as np

from tests.models import signal, small_bundle

CHECKOUT = Path(__file__).parents[2]


def test_the_wheel_holds_every_source_file_and_scores_on_its_own(tmp_path):
    subprocess.run(
        [sys.executable, "-m", "hatchling", "build", "-t", "wheel", "-d", tmp_path],
        cwd=CHECKOUT,
        check=True,
    )
    with ZipFile(next(tmp_path.glob("*.whl"))) as wheel:
        wheel.extractall(tmp_path / "site")
        packed = set(wheel.namelist())
    sources = (
        path
        for part in ("shared", "edge", "host")
        for path in (CHECKOUT / part).rglob("*")
        if path.is_file()
    )
    assert {
        "/".join(path.relative_to(CHECKOUT).parts[1:]) for path in sources if path.suffix != ".pyc"
    } <= packed

    (tmp_path / "m.swm").write_bytes(small_bundle().encoded)
    np.save(tmp_path / "a.npy", signal(10, damage=0.3))
    words = "-S -m spanwatch_host.cli evaluate m.swm --healthy b.npy --damaged a.npy --rate 100 --unit g --report r.html"
    np.save(tmp_path / "b.npy", signal(10))
    # Without `site`, the editable install's path to the checkout is never read.
    environment = os.environ | {
        "PYTHONPATH": os.pathsep.join([str(tmp_path / "site"), sysconfig.get_path("purelib")])
    }
    subprocess.run([sys.executable, *words.split()], cwd=tmp_path, env=environment, check=True)
    assert "ROC curve" in (tmp_path / "r.html").read_text()
