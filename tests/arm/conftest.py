import os

import pytest

from spanwatch_host.site import enrolment
from spanwatch_host.site.mosquitto import config_file
from tests.arm.emulation import arm_namespace
from tests.rig import Rig
from tests.services import free_port


@pytest.fixture(scope="session")
def inside():
    if os.geteuid() != 0:
        (pytest.fail if os.environ.get("CI") else pytest.skip)(
            "ARM roots need root: sudo make test-arm"
        )
    with arm_namespace() as words:
        yield words


@pytest.fixture(scope="session")
def running_site(tmp_path_factory):
    with Rig(tmp_path_factory.mktemp("site")) as rig:
        enrolment.init_site(rig.site, ["127.0.0.1"], mqtt_port=(port := free_port()))
        yield rig.start_broker(config=config_file(rig.site), port=port).start_hub()


@pytest.fixture
def site(running_site):
    """Mosquitto, with TLS and accounts, and a hub."""
    yield running_site
    for node in running_site.processes[2:]:
        node.kill()
        print(node.log[-3000:])
    del running_site.processes[2:]
