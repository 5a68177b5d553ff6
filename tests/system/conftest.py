import shutil
import time
from types import SimpleNamespace

import pytest

from spanwatch_host.demo.history import simulate_history
from spanwatch_host.site.folder import Site
from tests import once
from tests.models import RATE_HZ, signal, small_bundle
from tests.past import bridge_models, import_inspections, keep_reporting
from tests.rig import Rig
from tests.services import wait_for


@pytest.fixture(scope="session")
def span(tmp_path_factory):
    """A simulated bridge's model, as a file, and its signal before and after damage."""
    model = tmp_path_factory.mktemp("span") / "span.swm"
    model.write_bytes(small_bundle().encoded)
    return SimpleNamespace(
        model=model, rate_hz=RATE_HZ, healthy=signal(30), damaged=signal(15, seed=2, damage=0.3)
    )


@pytest.fixture
def rig(tmp_path):
    """Nothing is started yet."""
    with Rig(tmp_path) as rig:
        yield rig
    assert_no_tracebacks(rig)


@pytest.fixture(scope="module")
def running_site(tmp_path_factory):
    with Rig(tmp_path_factory.mktemp("site")) as rig:
        yield rig.start_broker().start_hub()


@pytest.fixture
def site(running_site):
    """Mosquitto and a hub, shared by a file's tests. The nodes that a test starts end with it."""
    yield running_site
    for node in running_site.processes[2:]:
        node.kill()
    try:
        assert_no_tracebacks(running_site)
    finally:
        del running_site.processes[2:]


@pytest.fixture(scope="session")
def stored_year(tmp_path_factory):
    """A simulated year up to now: the `site`, which no test may change, and its `history`. One worker makes it for all."""
    folder = (once.shared_folder or tmp_path_factory.getbasetemp()) / "stored-year"
    folder.mkdir(exist_ok=True)
    site = Site(folder / "site")
    history = once.made_once(
        folder / "history.pickle",
        lambda: simulate_history(site, bridge_models(), seed=0, end=time.time(), days=365),
    )
    return SimpleNamespace(site=site, history=history)


@pytest.fixture(scope="session")
def year_site(stored_year, tmp_path_factory):
    """A rig whose hub runs on a copy of that year, with inspections. It has the `history` too. Tests only read it."""
    with Rig(tmp_path_factory.mktemp("year")) as rig:
        shutil.copytree(stored_year.site.folder, rig.site.folder)
        rig.history = stored_year.history
        rig.start_broker().start_hub()
        keep_reporting(rig, rig.history)
        import_inspections(rig)
        wait_for(lambda: all(node["score"] for node in rig.api.get("/api/nodes")))
        yield rig
    assert_no_tracebacks(rig)


def assert_no_tracebacks(rig):
    for process in rig.processes:
        print(process.words[:6], process.log[-3000:], sep="\n")
    assert not any("Traceback" in process.log for process in rig.processes)
