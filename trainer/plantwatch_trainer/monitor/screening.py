"""Which rows of a history are healthy: not empty, not a spike, and not during a shutdown."""

from dataclasses import dataclass

import numpy as np

from plantwatch_agent.model.arrays import Bools, Floats, Ints
from plantwatch_agent.model.monitor import FARTHEST
from plantwatch_trainer.history import History
from plantwatch_trainer.monitor.sensors import read_signals

LONGEST_SPIKE = 3  # rows
SHORTEST_SHUTDOWN = 10  # rows
ROUTINE_STOPS = 5  # so many stops, with ROUTINE_SHARE of the rows, are a way of working
ROUTINE_SHARE = 0.1
QUIET_SENSORS = 2 / 3  # share of the moving sensors that stand still in a shutdown
BOUND = 1e100  # squares of values up to this can be added up


@dataclass(frozen=True)
class Screening:
    used: Bools  # (rows,)
    complete: Bools  # (rows,) with no value missing
    left_out: dict[str, int]  # rows by cause


@dataclass(frozen=True)
class _Yardstick:
    """What is ordinary for each sensor, (sensors,), measured so that spikes do not sway it."""

    middle: Floats
    span: Floats
    quiet_step: Floats  # NaN for a sensor that seldom moves

    def offsets(self, values: Floats) -> Floats:
        return (np.clip(values, -BOUND, BOUND) - self.middle) / self.span


def runs(marked: Bools) -> tuple[Ints, Ints]:
    """The first row and the length of each run of true values."""
    edges = np.flatnonzero(np.diff(marked, prepend=False, append=False))
    return edges[::2], edges[1::2] - edges[::2]


def in_long_runs(marked: Bools, least: int) -> Bools:
    _, lengths = runs(marked)
    kept = marked.copy()
    kept[marked] = np.repeat(lengths >= least, lengths)
    return kept


def tail_end(sizes: Floats) -> float:
    """The size that one healthy row in 2,000 would pass if the tail were a power law.

    It is extrapolated from the bulk, so spikes do not move it, while heavy-tailed noise does.
    """
    upper, top = np.quantile(sizes, (0.75, 0.95))
    return float(top * max((top / upper) ** (np.log(100) / np.log(5)), 2)) if upper > 0 else np.inf


def screen(history: History, sample_rows: int) -> Screening:
    """Judge every row, by what is ordinary in a sample of them."""
    yardstick = _measure(history.sample(sample_rows)[0].values[:])
    holes, quiet = np.zeros(len(history), np.int64), np.zeros(len(history), bool)
    sizes = np.zeros(len(history))
    for chunk in history.chunks():
        before = min(chunk.start, 1)
        values = history.values[chunk.start - before : chunk.stop]
        offsets = yardstick.offsets(values)
        still = np.abs(np.diff(offsets, axis=0)) <= yardstick.quiet_step
        moving = np.count_nonzero(~np.isnan(yardstick.quiet_step))
        quiet[chunk.start + 1 - before : chunk.stop] = still.sum(axis=1) >= max(
            QUIET_SENSORS * moving, 1
        )
        offsets = offsets[before:]
        holes[chunk] = np.isnan(values[before:]).sum(axis=1)
        sizes[chunk] = np.fmax.reduce(np.abs(offsets), axis=1, initial=0)
    empty = holes * 2 > len(history.names)
    stopped = _shutdowns(quiet) & ~empty
    rest = ~(empty | stopped)
    spikes = np.zeros(len(history), bool)
    if rest.any():
        wild = rest & (sizes > tail_end(sizes[rest]))
        spikes = wild & ~in_long_runs(wild, LONGEST_SPIKE + 1)
        spikes &= ~_in_rare_mode(history, spikes, yardstick)
        spikes |= rest & (sizes > FARTHEST)
    causes = {"missing": empty, "shutdown": stopped, "spike": spikes}
    left_out = {cause: int(rows.sum()) for cause, rows in causes.items() if rows.any()}
    return Screening(rest & ~spikes, holes == 0, left_out)


def _measure(sample: Floats) -> _Yardstick:
    sample = np.clip(sample, -BOUND, BOUND)
    low, high = _quantiles(sample, (0.05, 0.95))
    # A sensor that is mostly at rest, such as a standby pump's flow, is measured by its active part.
    lowest, highest = _quantiles(sample, (0.002, 0.998))
    span = np.where(high > low, high - low, highest - lowest)
    span = np.maximum(span, 2 * read_signals(sample).resolution)
    span = np.where(span > 0, span, np.inf)
    (step,) = _quantiles(np.abs(np.diff(sample, axis=0)), (0.9,))
    return _Yardstick((low + high) / 2, span, np.where(step > 0, 0.05 * step / span, np.nan))


def _quantiles(values: Floats, shares: tuple[float, ...]) -> Floats:
    """(shares, sensors) of the known values in each column; NaN if there is none."""
    last = np.maximum(np.count_nonzero(~np.isnan(values), axis=0) - 1, 0)
    ranks = np.rint(np.outer(shares, last)).astype(np.int64)
    return np.take_along_axis(np.sort(values, axis=0), ranks, axis=0)


def _shutdowns(quiet: Bools) -> Bools:
    stopped = in_long_runs(quiet, SHORTEST_SHUTDOWN)
    firsts, _ = runs(stopped)
    if len(firsts) >= ROUTINE_STOPS and stopped.mean() >= ROUTINE_SHARE:
        return np.zeros_like(stopped)
    stopped[firsts - 1] = True  # the first stopped row is the one that the next repeats
    return stopped


def _in_rare_mode(history: History, suspects: Bools, yardstick: _Yardstick) -> Bools:
    """Which suspected spikes are brief visits to a mode: several sensors move, and to one place."""
    found = np.zeros_like(suspects)
    sample, rows = history.sample(2000, suspects)
    if len(rows) < 5:
        return found
    offsets = np.nan_to_num(np.clip(yardstick.offsets(sample.values[:]), -FARTHEST, FARTHEST))
    lengths = np.vecdot(offsets, offsets)
    distances = lengths[:, None] + lengths - 2 * offsets @ offsets.T
    # Two ordinary rows are about a fifth of a squared span apart in each sensor.
    company = (distances < 0.4 * offsets.shape[1] + 0.5).sum(axis=1) * suspects.sum() / len(rows)
    visits = (company >= max(5, 0.002 * len(history))) & ((np.abs(offsets) > 1).sum(axis=1) > 1)
    found[suspects] = visits[
        np.minimum(np.searchsorted(rows, np.flatnonzero(suspects)), len(rows) - 1)
    ]
    return found
