import pytest

from tests.reliability.ordeal import train


@pytest.fixture(scope="session")
def model(tmp_path_factory):
    """The path of a monitor for `ordeal.reading`."""
    return train(tmp_path_factory.mktemp("model"))
