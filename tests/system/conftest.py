from types import SimpleNamespace

import pytest

from tests.models import RATE_HZ, signal, small_bundle
from tests.rig import Rig


@pytest.fixture(scope="session")
def span(tmp_path_factory):
    """A simulated bridge's model, as a file, and its signal before and after damage."""
    model = tmp_path_factory.mktemp("span") / "span.swm"
    model.write_bytes(small_bundle().encoded)
    return SimpleNamespace(model=model, rate_hz=RATE_HZ, healthy=signal(30), damaged=signal(15, seed=2, damage=0.3))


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


def assert_no_tracebacks(rig):
    for process in rig.processes:
        print(process.words[:6], process.log[-3000:], sep="\n")
    assert not any("Traceback" in process.log for process in rig.processes)
