"""`train`, `score` and the Python API as users call them, on small and large inputs."""

import os
import subprocess
import sys
import tempfile
import time
from functools import partial
from pathlib import Path

import numpy as np
import polars as pl
from sklearn.decomposition import PCA
from sklearn.kernel_approximation import Nystroem
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from benchmarks.measure import median_seconds, print_table
from plantwatch_trainer.api import MonitorSettings, fit
from tests.support.plants import START, linear_plant

PLANTWATCH = (sys.executable, "-m", "plantwatch_agent")
PART_ROWS = 100_000
TRAINING_SIZES = [
    (500, 52),
    (500, 500),
    (200, 2000),
    (50_000, 5),
    (50_000, 500),
    (500_000, 52),
    (5_000_000, 52),
]

# The least that `score` must do: read the file, and write a result of the same shape.
TABLE_ONLY = """
import sys, polars as pl
frame = pl.read_csv(sys.argv[1], try_parse_dates=True)
numbers = (pl.nth(n) / 3 for n in (1, 2, 3, 4))
frame.select("time", *numbers, alarm=0, suspect=None, model=1).write_csv(sys.stdout.buffer)
"""

# A child's peak memory starts from its parent's, so a small process runs the command.
METER = """
import resource, subprocess, sys
subprocess.run(sys.argv[1:], check=True, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)
"""


def write(path, rows, sensors):
    """Parts of a plant's history, one after another, so that the whole is never in memory."""
    parts = []
    for first in range(0, rows, PART_ROWS):
        values = linear_plant(min(PART_ROWS, rows - first), sensors, seed=first).round(4)
        seconds = (START + first + np.arange(len(values))).astype(np.int64)
        frame = pl.DataFrame(values).insert_column(0, pl.from_epoch(pl.Series("time", seconds)))
        parts.append(path.with_suffix(f".{first}"))
        frame.write_parquet(parts[-1])
    whole = pl.scan_parquet(parts)
    whole.sink_csv(path) if path.suffix == ".csv" else whole.sink_parquet(path)
    for part in parts:
        part.unlink()
    return path


def run(*command):
    """Seconds and peak MiB."""
    began = time.perf_counter()
    kib = subprocess.check_output([sys.executable, "-c", METER, *map(os.fspath, command)])
    return time.perf_counter() - began, int(kib) / 1024


def training(folder):
    found = []
    for rows, sensors in TRAINING_SIZES:
        history, model = write(folder / "history.parquet", rows, sensors), folder / "model.onnx"
        seconds, mib = run(*PLANTWATCH, "train", history, "-o", model)
        size = f"{model.stat().st_size / 1024:,.0f} KiB"
        found.append((f"{rows:,} × {sensors}", f"{seconds:.1f} s", f"{mib:.0f} MiB", size))
    print_table(
        "`train` on defaults, from Parquet", ["Rows", "Time", "Peak memory", "Model"], found
    )


def scoring(folder):
    found = []
    for rows, sensors in ((1000, 52), (1_000_000, 52), (1_000_000, 5), (100_000, 500)):
        model = folder / "model.onnx"
        run(*PLANTWATCH, "train", write(folder / "history.parquet", 5000, sensors), "-o", model)
        file = write(folder / "rows.csv", rows, sensors)
        ours, table = median_seconds(
            lambda model=model, file=file: run(*PLANTWATCH, "score", model, file),
            lambda file=file: run(sys.executable, "-c", TABLE_ONLY, file),
            repeats=3,
        )
        found.append(
            (f"{rows:,} × {sensors}", f"{ours:.2f} s", f"{table:.2f} s", f"{ours / table:.1f}")
        )
    print_table(
        "`score` on a CSV", ["Rows", "plantwatch", "polars reading and writing", "Ratio"], found
    )


def arrays():
    found = []
    for rows, sensors in ((1, 52), (1000, 52), (200_000, 52), (200_000, 5), (20_000, 500)):
        history, new = linear_plant(5000, sensors), linear_plant(rows, sensors, seed=1)
        model = fit(history, monitor=MonitorSettings(landmarks=256))
        components = model.project(new[:1]).shape[1]
        peer = make_pipeline(StandardScaler(), Nystroem(n_components=256), PCA(components)).fit(
            history
        )
        jobs = (partial(job, new) for job in (peer.transform, model.project, model.score))
        theirs, *ours = median_seconds(*jobs, repeats=9)
        cells = (f"{1000 * each:.3g} ms, {theirs / each:.1f} times as fast" for each in ours)
        found.append((f"{rows:,} × {sensors}", f"{1000 * theirs:.3g} ms", *cells))
    header = [
        "Rows",
        "scikit-learn: the projection",
        "`model.project`: the same",
        "`model.score`: all statistics and alarms",
    ]
    print_table("Arrays from Python, 256 landmarks", header, found)


def main() -> None:
    arrays()
    with tempfile.TemporaryDirectory() as name:
        scoring(Path(name))
        training(Path(name))


if __name__ == "__main__":
    main()
