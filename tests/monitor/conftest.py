import numpy as np
import pytest

from tests.monitor import plants

PLANTS = {
    "linear": plants.linear,
    "curved": plants.sheet,
    "modes": lambda rng, rows: plants.modes(rng, rows, stay=40)[0],
    "waterworks": plants.waterworks,
    "wide": lambda rng, rows: plants.linear(rng, rows, sensors=270),
}


@pytest.fixture(scope="session")
def fitted():
    """From a plant's name to its monitor, and healthy rows that follow those it was fitted on."""
    made = {}

    def get(name):
        if name not in made:
            values = PLANTS[name](np.random.default_rng(0), 3200)
            made[name] = (
                plants.fit(values[: 400 if name == "wide" else 1200]).monitor,
                values[1200:],
            )
        return made[name][0], made[name][1].copy()

    return get


@pytest.fixture(params=PLANTS)
def any_plant(request, fitted):
    return fitted(request.param)


@pytest.fixture
def rng():
    return np.random.default_rng(1)
