"""What soft sensors cost: the search beside scikit-learn's, fits, refits, and work for each row."""

import time
import tracemalloc
from functools import partial

import numpy as np
from scipy.signal import lfilter
from sklearn.cross_decomposition import PLSRegression
from sklearn.kernel_approximation import Nystroem
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from threadpoolctl import threadpool_limits

from benchmarks.measure import median_seconds, print_table
from plantwatch_agent.core.lab import MOST_RESULTS, LabCorrection
from plantwatch_agent.model.predictor import Predictor
from plantwatch_agent.model.soft import Mixture
from plantwatch_trainer.history import History
from plantwatch_trainer.soft.fit import fit_soft_sensor
from plantwatch_trainer.soft.folds import make_folds, rms
from plantwatch_trainer.soft.gate import gated_refit
from plantwatch_trainer.soft.samples import Samples
from plantwatch_trainer.soft.search import COARSE_WIDTHS
from plantwatch_trainer.soft.settings import SoftSettings
from plantwatch_trainer.soft.validation import Validation, make_splits

SETTINGS = SoftSettings()
LANDMARKS = 128
COMPONENTS = 15


def plant(rows, sensors=52):
    """Noisy sensors driven by six slow causes, and a target that follows three of them late."""
    rng = np.random.default_rng(0)
    causes = lfilter([0.31], [1, -0.95], rng.normal(size=(rows, 6)), axis=0)
    x = rng.normal(scale=0.05, size=(rows, sensors))
    x += np.tanh(causes @ rng.normal(scale=0.3, size=(6, sensors)))
    y = np.roll(causes[:, 0] * causes[:, 1] + causes[:, 2], 5) + rng.normal(scale=0.1, size=rows)
    return History(tuple(map(str, range(sensors))), x, np.arange(rows) == 0), y


def fit(history, y):
    return fit_soft_sensor(history, "y", y, SETTINGS, lambda _: None, np.nan_to_num)


def search(rows, sensors):
    history, y = plant(rows, sensors)
    samples = Samples(np.arange(rows), history.values, y)
    folds = make_folds(samples.rows, 0)
    found = {}

    def ours():
        validation = Validation(make_splits(samples, folds, (0.0, 0), LANDMARKS, seed=0))
        grid = [validation.kpls(Mixture(width, rbf=1.0), COMPONENTS) for width in COARSE_WIDTHS]
        found["ours"] = rms(np.hstack(grid) - y[:, None]).min()

    def theirs():
        steps = Nystroem(n_components=LANDMARKS, random_state=0), PLSRegression(scale=False)
        grid = {
            "nystroem__gamma": [1 / (width * sensors) for width in COARSE_WIDTHS],
            "plsregression__n_components": range(1, COMPONENTS + 1),
        }
        peer = GridSearchCV(
            make_pipeline(StandardScaler(), *steps),
            grid,
            cv=[(fold.train, samples.rows[fold.test]) for fold in folds],
            scoring="neg_mean_squared_error",
            refit=False,
        )
        found["theirs"] = np.sqrt(-peer.fit(samples.x, y).best_score_)

    quick, slow = median_seconds(ours, theirs, repeats=1)
    errors = f"{found['ours']:.3f} against {found['theirs']:.3f}"
    return f"{rows:,} × {sensors}", f"{quick:.2f}", f"{slow:.1f}", f"{slow / quick:.0f}×", errors


def cost(name, job):
    """Seconds, and on a second run the most memory held beside the history itself."""
    start = time.perf_counter()
    job()
    seconds = time.perf_counter() - start
    tracemalloc.start()
    job()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return name, f"{seconds:.1f}", f"{peak / 2**20:.0f}"


def fits(sensor):
    history, y = plant(50_000)
    arguments = sensor, history, y, SETTINGS, np.nan_to_num
    yield cost("Gated refit, 50,000 × 52", partial(gated_refit, *arguments))
    yield cost("auto, 50,000 × 52", partial(fit, history, y))
    yield cost("auto, 500,000 × 52", partial(fit, *plant(500_000)))


def per_row(sensor, history, y):
    x, starts, count = history.values, history.starts, len(history)
    predictor, correction = Predictor(sensor), LabCorrection(sensor)
    predicted = predictor.predict(x, None, starts).value.tolist()
    one, now = predictor.predict(x[:1], None, starts[:1]), np.array([count + 1.0])

    def rows():
        for i in range(count):
            predictor.predict(x[i : i + 1], None, starts[i : i + 1])

    def results(correction, indices, every):
        for i in indices:
            correction.add(float(i), y[i], predicted[i])
            if every or i == indices[-1]:
                correction.apply(np.array([i + 1.0]), one)

    jobs = {
        "Predict, one row at a time": (rows, count),
        "Predict, in one block": (partial(predictor.predict, x, None, starts), count),
        "Take a lab result": (partial(results, correction, range(count), True), count),
        "Correct one row": (lambda: [correction.apply(now, one) for _ in range(count)], count),
        f"Rebuild from {MOST_RESULTS} results": (
            lambda: results(LabCorrection(sensor), range(MOST_RESULTS), False),
            1,
        ),
    }
    return [(n, f"{median_seconds(j, repeats=3)[0] / k * 1e6:.1f}") for n, (j, k) in jobs.items()]


def main() -> None:
    with threadpool_limits(1):
        print_table(
            f"Kernel PLS search: {len(COARSE_WIDTHS)} widths × {COMPONENTS} components × 5 folds",
            ("Rows", "plantwatch, s", "GridSearchCV, s", "Faster", "Best held-out RMSE"),
            [search(500, 10), search(2000, 52)],
        )
        history, y = plant(3000)
        sensor = fit(history, y).sensor
        print_table("Fitting one soft sensor", ("Job", "Seconds", "Peak MiB"), fits(sensor))
        print_table("On the agent", ("Job", "µs each"), per_row(sensor, history, y))


if __name__ == "__main__":
    main()
