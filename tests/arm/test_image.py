"""The node's image for arm64, on an emulated Cortex-A53."""

from contextlib import closing

import pytest

from tests.arm import journey
from tests.arm.containers import Buildah, Docker, has_docker_engine
from tests.arm.emulation import new_root, project_with_wheels, run
from tests.models import small_bundle, waveform_bundle
from tests.services import Process

AT_HWCAP, ATOMICS = 16, 1 << 8


@pytest.fixture(scope="module")
def image(inside, tmp_path_factory):
    folder = tmp_path_factory.mktemp("image")
    root = new_root(folder / "root", "trixie", "arm64")
    project = project_with_wheels(folder / "project", "arm64", "3.13", "litert,onnx")
    with closing(
        Docker(root, project) if has_docker_engine() else Buildah(root, project, inside)
    ) as image:
        yield image


def test_the_image_runs_unprivileged_on_a_pi_3s_instructions_with_no_workstation_library(
    image, tmp_path
):
    script = f"""
import ctypes, importlib.util, os, platform
print(platform.machine(), os.getuid(), ctypes.CDLL(None).getauxval({AT_HWCAP}) & {ATOMICS})
print(*filter(importlib.util.find_spec, ["numpy", "scipy", "pandas", "tensorflow"]))
"""
    tmp_path.chmod(0o755)
    assert run(*image.command(tmp_path, "python"), "-c", script).stdout.split() == [
        "aarch64",
        "10001",
        "0",
        "numpy",
    ]


@pytest.mark.parametrize(
    "engine, network",
    [("litert", "dense"), ("numpy", "dense"), ("onnxruntime", "conv")],
)
def test_a_node_takes_a_flash_scores_as_the_host_does_and_raises_the_alert(
    image, site, tmp_path, engine, network
):
    name, bundle = (
        f"{engine}-{network}",
        small_bundle() if network == "dense" else waveform_bundle(network),
    )
    journey.enroll(site, name, tmp_path)
    run("chown", "-R", "10001:10001", tmp_path)
    words = [
        *image.command(tmp_path, "spanwatch-node"),
        "run",
        "--config",
        "node.toml",
        "--engine",
        engine,
    ]
    journey.take_a_flash(site, name, words, bundle)
    node = site.own(Process(*words, "--speed", 0))
    assert node.wait(journey.PATIENCE_S) == 0
    assert f"model {bundle.model_id} on {engine}" in node.log
    journey.assert_verdicts_match_the_hosts(site, name, engine, bundle)


def test_each_runtime_reconstructs_with_each_kind_of_network_as_the_host_does(image, tmp_path):
    (tmp_path / "dense.swm").write_bytes(small_bundle().encoded)
    for network in ("conv", "lstm"):
        (tmp_path / f"{network}.swm").write_bytes(waveform_bundle(network).encoded)
    script = """
from spanwatch_shared.bundle import load_bundle
from spanwatch_shared.bundle.engines import open_engine
for bundle in map(load_bundle, ("dense.swm", "conv.swm", "lstm.swm")):
    for engine in ("litert", "onnxruntime"):
        print(abs(open_engine(bundle, engine).run(bundle.self_test.inputs) - bundle.self_test.outputs).max())
"""
    tmp_path.chmod(0o755)
    differences = run(*image.command(tmp_path, "python"), "-c", script).stdout.split()
    assert len(differences) == 6 and max(map(float, differences)) < 0.02
