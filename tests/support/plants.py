"""Made-up data, and the command line to train on it and score it."""

import io
import subprocess
import sys
from itertools import islice

import numpy as np
import polars as pl

from plantwatch_agent.core.times import iso
from plantwatch_trainer.demo.reactor import Reactor

START = 1_700_000_040.0


def reactor_rows(count, seed=0, fault=(0, 0), period=10.0, start=START):
    """Rows as dicts with an ISO `time`. In the rows of `fault`, the pressure reads 0.1 bar high."""
    reactor = Reactor(period, seed)
    rows = list(islice(reactor.rows(), 100, count + 100))
    for row in rows[slice(*fault)]:
        row["pressure"] += 0.1
    return [{"time": iso(start + number * period), **row} for number, row in enumerate(rows)]


def linear_plant(rows, sensors, seed=0, memory=0.9, noise=0.3):
    """Sensors (rows, sensors) that follow a few slow causes. The seed draws only the rows."""
    from scipy.signal import lfilter

    causes = max(2, sensors // 6)
    mixing = np.random.default_rng(sensors).standard_normal((causes, sensors))
    random = np.random.default_rng(seed)
    shocks = random.standard_normal((rows + 2000, causes))
    hidden = lfilter([np.sqrt(1 - memory**2)], [1, -memory], shocks, axis=0)[2000:]
    return 50 + hidden @ mixing + noise * random.standard_normal((rows, sensors))


def write_csv(path, rows):
    pl.DataFrame(rows, infer_schema_length=None).write_csv(path)
    return path


def plantwatch(*arguments, code=0):
    """Run the command as a user would."""
    command = [sys.executable, "-m", "plantwatch_agent", *map(str, arguments)]
    done = subprocess.run(command, capture_output=True, text=True, timeout=300)
    assert done.returncode == code, done.stderr
    assert "Traceback" not in done.stderr
    return done


def score(model, file, *options):
    text = plantwatch("score", model, file, *options).stdout
    return pl.read_csv(io.StringIO(text), infer_schema_length=None)
