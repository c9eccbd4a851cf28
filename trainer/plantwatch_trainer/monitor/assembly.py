"""Builds a monitor from some of the sample's rows, and scores other rows with it."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from plantwatch_agent.model.arrays import Bools, Floats, Ints
from plantwatch_agent.model.kernels import Kernel, KernelName
from plantwatch_agent.model.monitor import Ellipsoid
from plantwatch_trainer.monitor.kpca import Spectrum, decompose
from plantwatch_trainer.monitor.sample import Sample
from plantwatch_trainer.nystrom import choose_landmarks

POOL = 4  # rows considered for each landmark
LEAST_POOL = 2000


@dataclass(frozen=True)
class KernelChoice:
    name: KernelName
    degree: int
    whitening: float  # 0 leaves standardised rows as they are; 1 gives every axis equal variance
    width: float  # in median squared distances
    landmarks: int
    components: int


def thin(rows: Bools, count: int) -> Ints:
    """The numbers of at most `count` marked rows, evenly spread."""
    numbers = np.flatnonzero(rows)
    if len(numbers) <= count:
        return numbers
    # Steps of uneven length, so as not to fall in with a cycle of the plant.
    edges = np.linspace(0, len(numbers), count + 1).astype(np.int64)
    return numbers[edges[:-1] + (np.arange(count) * 0.618034 % 1 * np.diff(edges)).astype(np.int64)]


def fit_spectrum(
    sample: Sample,
    rows: Bools,
    origin: Floats,
    ellipsoid: Ellipsoid,
    choice: KernelChoice,
    chunks: Iterable[Floats],
    seed: int,
) -> Spectrum:
    """Landmarks come from the marked rows, less `origin`; the sums come from `chunks`."""
    metric = ellipsoid.axes * ellipsoid.precisions ** (choice.whitening / 2)
    pool = thin(rows & sample.trusted, max(LEAST_POOL, POOL * choice.landmarks))
    inputs = (sample.standard[pool] - origin) @ metric
    width = (
        1.0
        if choice.name == "linear"
        else choice.width * _median_distance(inputs, sample.mode[pool])
    )
    kernel = Kernel(choice.name, width, choice.degree)
    if len(inputs) > choice.landmarks:
        inputs = inputs[
            choose_landmarks(kernel, inputs, choice.landmarks, np.random.default_rng(seed))
        ]
    return decompose(kernel, metric, inputs, chunks)


def _median_distance(inputs: Floats, mode: Ints) -> float:
    """The median squared distance between different rows of one mode."""
    some = thin(np.ones(len(inputs), bool), 300)
    inputs, mode = inputs[some], mode[some]
    lengths = np.vecdot(inputs, inputs)
    distances = (lengths[:, None] + lengths - 2 * inputs @ inputs.T)[mode[:, None] == mode]
    apart = distances[distances > 1e-9 * (1 + lengths.mean())]
    return float(np.median(apart)) if len(apart) else 1.0
