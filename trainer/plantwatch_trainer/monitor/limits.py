"""Sets limits from held-out rows, sharing the false-alarm rate between the statistics' parts."""

from dataclasses import dataclass

import numpy as np
from scipy.special import chdtri

from plantwatch_agent.model.arrays import Floats, Ints
from plantwatch_agent.model.dynamics import smooth
from plantwatch_trainer.monitor.building import KernelChoice
from plantwatch_trainer.monitor.sample import Sample
from plantwatch_trainer.monitor.settings import LimitMethod, MonitorSettings

# The columns of every (rows, 5) array here.
KERNEL, LINEAR, DYNAMIC = slice(0, 2), slice(2, 4), 4
FLAT_SHARES = (0.04, 0.06, 0.1, 0.2, 0.6)
CURVED_SHARES = (0.05, 0.55, 0.1, 0.1, 0.2)
CEILING = 6.0  # one row counts for at most this many times the margin from typical to the limit
NEGLIGIBLE = 1e-6


@dataclass(frozen=True)
class Calibration:
    weights: Floats  # (modes, 5) that even out the modes
    limits: Floats  # (5,) for the weighted parts; infinite for a part that is not used
    typical: float  # of the weighted squared prediction error
    ceiling: float
    index: Floats  # (rows,) held out


def limit_of(values: Floats, rate: float, method: LimitMethod) -> float:
    """The value that a share `rate` of healthy rows exceeds, judging by `values` (rows,)."""
    mean, variance = values.mean(), values.var()
    quantile = float(np.quantile(values, 1 - rate))
    if method == "quantile" or variance <= 0:
        return max(quantile, NEGLIGIBLE)
    # g·χ²(h) with the same mean and variance (Box 1954).
    fitted = float(variance / (2 * mean) * chdtri(2 * mean**2 / variance, rate))
    if method == "chi2":
        return max(fitted, NEGLIGIBLE)
    # Few rows say little about a tail, and too low a limit is the worse mistake.
    trust = len(values) * rate / (len(values) * rate + 10)
    return max(quantile, trust * quantile + (1 - trust) * fitted, NEGLIGIBLE)


def share_rate(choice: KernelChoice) -> Floats:
    """(5,) how the false-alarm rate is divided between the parts."""
    if choice.name != "rbf":  # these grow without bound, and need no linear part
        return np.array([0.25, 0.25, 0, 0, 0.5])
    return np.array(CURVED_SHARES if choice.curved else FLAT_SHARES)


def calibrate(
    parts: Floats, sample: Sample, shares: Floats, settings: MonitorSettings
) -> Calibration:
    """`parts` (rows, 5) are held out; DYNAMIC is not yet smoothed, and is NaN after a start."""
    mode, starts, trusted = sample.mode, sample.ages == 0, sample.trusted
    rate, method = settings.false_alarm_rate, settings.limit_method
    parts = np.maximum(parts, 0)
    weights = _mode_weights(parts, mode)
    parts *= weights[mode]
    errors = parts[:, DYNAMIC].copy()
    known = ~np.isnan(errors)
    ceiling = np.inf
    for _ in range(4):
        bounded = np.minimum(errors, ceiling)
        typical = float(bounded[known].mean())
        smoothed = typical + smooth(np.where(known, bounded - typical, 0), starts, 0.0)
        parts[:, DYNAMIC] = np.where(known, smoothed, np.nan)
        used, margin = ceiling, limit_of(smoothed[known], rate * shares[DYNAMIC], method) - typical
        ceiling = max(
            typical + CEILING * margin, float(np.quantile(errors[known], 0.9)), 2 * NEGLIGIBLE
        )
    columns = [np.sort(column) for column in (*parts[trusted, :DYNAMIC].T, parts[known, DYNAMIC])]

    def limits_at(stretch: float) -> Floats:
        rates = np.minimum(stretch * rate * shares, 0.5)
        limits = np.array(
            [limit_of(c, r, method) if r else np.inf for c, r in zip(columns, rates, strict=True)]
        )
        # Room left for noise and wandering would be undone by a limit that shrank to match.
        limits[LINEAR] = np.maximum(limits[LINEAR], chdtri(1, rate))
        return limits

    def index_at(limits: Floats) -> Floats:
        index: Floats = np.fmax.reduce(parts / limits, axis=1)
        return index

    # Parts often exceed together, which leaves some of the rate unspent.
    low, high = 1.0, min(1 + trusted.sum() * rate / 20, 3)
    for _ in range(6):
        middle = (low + high) / 2
        over = (index_at(limits_at(middle))[trusted] > 1).mean() > rate
        low, high = (low, middle) if over else (middle, high)
    limits = limits_at(low)
    return Calibration(weights, limits, typical, used, index_at(limits))


def _mode_weights(parts: Floats, mode: Ints) -> Floats:
    """Without these, the noisiest or rarest mode would have all the false alarms."""
    weights = np.ones((mode.max() + 1, parts.shape[1]))
    if len(weights) == 1:
        return weights
    for column, part in enumerate(parts.T):
        groups = [part[(mode == number) & ~np.isnan(part)] for number in range(len(weights))]
        whole = np.nanquantile(part, 0.9) + NEGLIGIBLE
        for number, group in enumerate(groups):
            if len(group) >= 5:
                # A mode seen briefly, or one that stood still, is given the benefit of the doubt.
                high = np.quantile(group, 0.9) * (1 + 2 / np.sqrt(len(group)))
                weights[number, column] = whole / max(high, whole / 4)
    return weights
