from pathlib import Path

import pytest

from spanwatch_host.forecast import fit, simulate_inspections


@pytest.fixture(scope="session")
def real_files():
    folder = Path(__file__).resolve().parents[4] / "shared" / "data" / "inspections"
    if not folder.is_dir():
        pytest.skip("the real inspection files are not at ../shared/data/inspections")
    return folder


@pytest.fixture(scope="session")
def inventory():
    return simulate_inspections(300, last_year=2024)


@pytest.fixture(scope="session")
def model(inventory):
    return fit(inventory)
