"""Scoring arrays and fitting the monitor, beside scikit-learn's Nystroem and PCA."""

import time
import tracemalloc

import numpy as np
from sklearn.decomposition import PCA
from sklearn.kernel_approximation import Nystroem
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import StandardScaler
from threadpoolctl import threadpool_limits

from benchmarks.measure import median_seconds, print_table
from plantwatch_agent.model.arrays import Floats
from plantwatch_agent.model.monitor import Monitor
from plantwatch_agent.model.scorer import MonitorScorer
from tests.monitor.plants import fit, linear, score

COMPONENTS = 32


def plant(rows: int, sensors: int) -> Floats:
    return linear(np.random.default_rng(0), rows, sensors, hidden=min(8, sensors // 2), noise=0.3)


def fixed(landmarks: int) -> dict[str, float]:
    return {"landmarks": landmarks, "components": COMPONENTS, "width": 1.0, "lags": 2}


def fit_peer(values: Floats, landmarks: int) -> Pipeline:
    nystroem = Nystroem(gamma=0.5 / values.shape[1], n_components=landmarks, random_state=0)
    return make_pipeline(StandardScaler(), nystroem, PCA(COMPONENTS)).fit(values)


def score_peer(peer: Pipeline, values: Floats) -> tuple[Floats, Floats]:
    """T² and SPE, the latter by lengths alone, which is the quickest way."""
    pca, features = peer[-1], peer[:-1].transform(values)
    squares = pca.transform(features) ** 2
    features -= pca.mean_
    return squares @ (1 / pca.explained_variance_), np.vecdot(features, features) - squares.sum(1)


def scoring(sensors: int, rows: int) -> list[object]:
    values = plant(5000 + rows, sensors)
    train, test = values[:5000], values[5000:]
    monitor, peer = fit(train, **fixed(256)).monitor, fit_peer(train, 256)
    ours, theirs = median_seconds(lambda: score(monitor, test), lambda: score_peer(peer, test))
    each = [f"{seconds / rows * 1e6:.2f}" for seconds in (ours, theirs)]
    return [f"{rows:,} × {sensors}", *each, f"{theirs / ours:.1f}"]


def streaming(case: str, monitor: Monitor, values: Floats) -> list[object]:
    def in_blocks(size: int, rows: int) -> None:
        scorer, starts = MonitorScorer(monitor), np.zeros(size, bool)
        for first in range(0, rows, size):
            scorer.score(values[first : first + size], starts)

    lone, block = median_seconds(lambda: in_blocks(1, 1000), lambda: in_blocks(250, len(values)))
    return [case, f"{lone / 1000 * 1e6:.0f}", f"{block / len(values) * 1e6:.2f}"]


def fitting() -> list[object]:
    values = plant(200_000, 52)
    jobs = (lambda: fit(values, **fixed(512)), lambda: fit_peer(values, 512))
    ours, theirs = median_seconds(*jobs, repeats=3)
    return ["200,000 × 52, 512 landmarks", f"{ours:.2f}", f"{theirs:.2f}", f"{theirs / ours:.1f}"]


def on_defaults(rows: int, sensors: int) -> list[object]:
    values = plant(rows, sensors)
    tracemalloc.start()
    start = time.perf_counter()
    fit(values)
    seconds, (_, peak) = time.perf_counter() - start, tracemalloc.get_traced_memory()
    tracemalloc.stop()
    return [f"{rows:,} × {sensors:,}", f"{seconds:.2f}", peak >> 20]


@threadpool_limits.wrap(limits=1)
def main() -> None:
    print_table(
        "Scoring arrays, 256 landmarks: µs a row",
        ["Input", "plantwatch", "scikit-learn", "Times faster"],
        (scoring(*size) for size in ((5, 100_000), (52, 1000), (52, 100_000), (500, 10_000))),
    )
    values = plant(15_000, 52)
    monitor, healthy = fit(values[:5000]).monitor, values[5000:]
    cases = {
        "Healthy": healthy,
        "Every row exceeds": healthy + 3 * (np.arange(52) == 0),
        "Three sensors dead": np.where(np.arange(52) < 3, np.nan, healthy),
    }
    print_table(
        "The scorer on defaults, 52 sensors: µs a row",
        ["Rows", "One at a time", "250 at a time"],
        (streaming(case, monitor, rows) for case, rows in cases.items()),
    )
    print_table(
        "Fit at fixed settings, limits included for plantwatch only: seconds",
        ["Input", "plantwatch", "scikit-learn", "Times faster"],
        [fitting()],
    )
    sizes = (500, 52), (50_000, 52), (500_000, 52), (10_000, 500), (100, 2000)
    print_table(
        "Fit on defaults",
        ["Input", "Seconds", "Peak MiB beyond the input"],
        (on_defaults(*size) for size in sizes),
    )


if __name__ == "__main__":
    main()
