"""Soft sensors on defaults beside scikit-learn, on the public sets. No lab results are fed back.

Each peer is tuned on the training rows by the same contiguous blocks. The peers on time series
may choose between the present row and lags to 16 rows; plain PLS has the present row only.
"""

import sys
import time
from pathlib import Path

import numpy as np
import polars as pl
from sklearn.cross_decomposition import PLSRegression
from sklearn.ensemble import HistGradientBoostingRegressor
from sklearn.kernel_ridge import KernelRidge
from sklearn.metrics import root_mean_squared_error
from sklearn.model_selection import GridSearchCV, KFold
from threadpoolctl import threadpool_limits

from benchmarks.measure import print_table
from plantwatch_agent.model.predictor import Predictor
from plantwatch_trainer.history import History
from plantwatch_trainer.soft.fit import fit_soft_sensor
from plantwatch_trainer.soft.settings import SoftSettings

SETS = {
    "tecator": ("fat", "water", "protein"),
    "sru": ("h2s", "so2"),
    "debutanizer": ("butane",),
    "turbine": ("NOX", "CO"),
}
PEER_LAGS = (0, 1, 2, 4, 6, 8, 12, 16)
KERNEL_ROWS = (700, 4000)  # exact kernel ridge is cubic: the most rows to tune on, and to fit on
TUNING_ROWS = 4000


def plantwatch(x, y, train):
    """The sensor, its predictions for every row, and the seconds of CPU that fitting took."""
    starts = np.arange(len(x)) == 0
    history = History(tuple(map(str, range(x.shape[1]))), x[:train], starts[:train])
    start = time.process_time()
    fit = fit_soft_sensor(history, "y", y[:train], SoftSettings(), lambda _: None, np.nan_to_num)
    seconds = time.process_time() - start
    return fit.sensor, Predictor(fit.sensor).predict(x, None, starts), seconds


def tuned(peer, tables, y, train, most=(TUNING_ROWS, sys.maxsize)):
    """The test RMSE of the best of the peer's settings and of the tables of inputs."""
    tune, fit = (slice(0, train, -(-train // rows)) for rows in most)
    level = y[:train].mean()
    searches = [
        GridSearchCV(*peer(x.shape[1]), cv=KFold(5), scoring="neg_mean_squared_error").fit(
            x[tune], y[tune] - level
        )
        for x in tables
    ]
    x, search = max(zip(tables, searches, strict=True), key=lambda pair: pair[1].best_score_)
    model = search.best_estimator_.fit(x[fit], y[fit] - level)
    return root_mean_squared_error(y[train:], model.predict(x[train:]) + level)


def pls(inputs):
    return PLSRegression(), {"n_components": range(1, min(inputs, 25) + 1)}


def kernel_ridge(inputs):
    grid = {"gamma": np.logspace(-3, 0, 4) / inputs, "alpha": np.logspace(-8, 0, 5)}
    return KernelRidge(kernel="rbf"), grid


def boosting(_):
    model = HistGradientBoostingRegressor(max_bins=63, early_stopping=False, random_state=0)
    return model, {"max_leaf_nodes": [6, 20]}


def compare(data, name):
    parts = [
        pl.read_csv(data / "soft" / f"{name}-{part}.csv", infer_schema_length=None)
        for part in ("train", "test")
    ]
    table, train = pl.concat(parts, how="vertical_relaxed"), len(parts[0])
    x = table.drop(SETS[name]).to_numpy(order="c")
    scaled = (x - x[:train].mean(axis=0)) / x[:train].std(axis=0)
    lagged = np.hstack([scaled[np.maximum(np.arange(len(x)) - lag, 0)] for lag in PEER_LAGS])
    tables = [scaled] if name == "tecator" else [scaled, lagged]
    for target in SETS[name]:
        y = table[target].to_numpy()
        sensor, predictions, seconds = plantwatch(x, y, train)
        errors = (predictions.value - y)[train:]
        figures = (
            np.sqrt(np.mean(errors**2)),
            tuned(pls, [scaled], y, train, (sys.maxsize, sys.maxsize)),
            tuned(pls, tables, y, train),
            tuned(kernel_ridge, tables, y, train, KERNEL_ROWS),
            tuned(boosting, tables, y, train),
        )
        covered = np.mean(np.abs(errors) <= predictions.half_width[train:])
        yield (
            f"{name} {target}",
            *(f"{figure:.3g}" for figure in figures),
            f"{sensor.method}, lags to {sensor.reach}",
            f"{covered:.0%}",
            f"{seconds:.1f}",
        )


def main(data: Path) -> None:
    peers = ("PLS", "PLS, lags", "KernelRidge", "Boosting")
    header = ("Target", "plantwatch", *peers, "Chosen", "In 95% interval", "Fit, s")
    with threadpool_limits(1):
        rows = [row for name in SETS for row in compare(data, name)]
    print_table("Soft sensors: test RMSE", header, rows)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
