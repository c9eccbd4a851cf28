import pytest

from tests.refit.device import Device, trained
from tests.refit.plants import flat_plant


@pytest.fixture(scope="session")
def _commissioned():
    values = flat_plant(14_000)
    return trained(values[:2000]), values[2000:]


@pytest.fixture
def model(_commissioned):
    return _commissioned[0]


@pytest.fixture
def healthy(_commissioned):
    """Rows that follow those that `model` was trained on."""
    return _commissioned[1].copy()


@pytest.fixture
def device(tmp_path, model):
    return Device(tmp_path, model)
