"""The monitor alone: scoring rows as they come, and a fit beside scikit-learn's."""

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
from tests.monitor.plants import fit, linear, sheet

COMPONENTS = 32


def plant(rows: int, sensors: int) -> Floats:
    return linear(np.random.default_rng(0), rows, sensors, hidden=min(8, sensors // 2), noise=0.3)


def fixed(landmarks: int) -> dict[str, float]:
    return {"landmarks": landmarks, "components": COMPONENTS, "width": 1.0, "lags": 2}


def fit_peer(values: Floats, landmarks: int) -> Pipeline:
    nystroem = Nystroem(gamma=0.5 / values.shape[1], n_components=landmarks, random_state=0)
    return make_pipeline(StandardScaler(), nystroem, PCA(COMPONENTS)).fit(values)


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


@threadpool_limits.wrap(limits=1)
def main() -> None:
    values = plant(15_000, 52)
    monitor, healthy = fit(values[:5000]).monitor, values[5000:]
    curved, on_curve = np.split(sheet(np.random.default_rng(0), 13_000), [3000])
    cases = {
        "52 sensors, healthy": (monitor, healthy),
        "52 sensors, every row exceeds": (monitor, healthy + 3 * (np.arange(52) == 0)),
        "52 sensors, three dead": (monitor, np.where(np.arange(52) < 3, np.nan, healthy)),
        "6 on a curve, every row exceeds": (fit(curved).monitor, on_curve + 0.4 * np.eye(6)[3]),
    }
    print_table(
        "The scorer on defaults: µs a row",
        ["Rows", "One at a time", "250 at a time"],
        (streaming(name, *case) for name, case in cases.items()),
    )
    print_table(
        "Fit at fixed settings, limits included for plantwatch only: seconds",
        ["Input", "plantwatch", "scikit-learn", "Times faster"],
        [fitting()],
    )


if __name__ == "__main__":
    main()
