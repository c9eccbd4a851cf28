"""Sets limits from held-out rows, sharing the false-alarm rate between the statistics' parts."""

from dataclasses import dataclass, replace

import numpy as np
from scipy.special import chdtri

from plantwatch_agent.model.arrays import Floats, Ints
from plantwatch_agent.model.dynamics import smooth
from plantwatch_trainer.monitor.building import KernelChoice
from plantwatch_trainer.monitor.sample import Sample
from plantwatch_trainer.monitor.settings import LimitMethod, MonitorSettings

# The parts, as columns: the kernel's T² and SPE, the ellipsoid's, the worst sensor, the worst
# formula, and `dynamic`.
PARTS = 7
KERNEL, LINEAR = slice(0, 2), slice(2, 4)
CURVE, RELATION, SINGLE, FORMULA, DYNAMIC = 1, 3, 4, 5, 6
# How they share the false-alarm rate:
FLAT_SHARES = (0.02, 0.03, 0.06, 0.09, 0.1, 0, 0.7)
CURVED_SHARES = (0.03, 0.6, 0.05, 0.06, 0.06, 0, 0.2)
UNBOUNDED_SHARES = (0.25, 0.25, 0, 0, 0, 0, 0.5)  # these kernels need no linear part
FORMULA_SHARE = 0.2  # taken from the others, where there are formulas
CEILING = 6.0  # one row counts for at most this many times the margin from typical to the limit
JUMP = 3.0  # times the largest healthy error
# A margin grows by this, over the number of independent rows behind it. It is less for `dynamic`,
# whose smoothing hides more independent rows than it shows.
DOUBT, DYNAMIC_DOUBT = 8.0, 2.5
RESAMPLED_ROWS, RESAMPLED_RUN = 40_000, 4
STRETCHES, WITNESSES = 40, 5  # see `_without_lone_trips`
NEGLIGIBLE = 1e-6


@dataclass(frozen=True)
class Calibration:
    weights: Floats  # (modes, PARTS) that even out the modes
    limits: Floats  # (PARTS,) for the weighted parts; infinite for a part that is not used
    typical: float  # of the weighted squared prediction error
    ceiling: float
    jump: float
    index: Floats  # (rows,) held out


@dataclass(frozen=True)
class Tail:
    """What held-out rows say about the high values of one statistic."""

    ordered: Floats  # (rows,) ascending
    mean: float
    variance: float
    independent: float  # how many independent rows they are worth
    doubt: float

    def limit(self, rate: float, method: LimitMethod) -> float:
        """The value that a share `rate` of healthy rows will exceed."""
        if rate == 0:
            return np.inf
        count = len(self.ordered)
        rank = (1 - rate) * (count - 1)
        low, high = self.ordered[int(rank)], self.ordered[min(int(rank) + 1, count - 1)]
        limit = quantile = low + (high - low) * (rank % 1)
        if method != "quantile" and self.variance > 0:
            # g·χ²(h) with the same mean and variance (Box 1954).
            freedom = 2 * self.mean**2 / self.variance
            limit = self.mean / freedom * chdtri(freedom, rate)
        if method == "auto":
            # Few rows say little about a tail, and too low a limit is the worse mistake.
            trust = self.independent * rate / (self.independent * rate + 2)
            limit = max(quantile, trust * quantile + (1 - trust) * limit)
            limit += max(limit - self.mean, 0) * self.doubt / self.independent
        return max(float(limit), NEGLIGIBLE)


def measure_tail(values: Floats, doubt: float) -> Tail:
    """From values (rows,) in time order."""
    count, mean, variance = len(values), float(values.mean()), float(values.var())
    # The sum of the autocorrelations, up to where they die out, is the rows for each fresh one.
    spectrum = np.abs(np.fft.rfft(values - mean, 2 << count.bit_length())) ** 2
    covariances = np.append(np.fft.irfft(spectrum)[:count] / count, 0)
    memory = 2 * covariances[: (covariances <= 0.05 * variance).argmax()].sum() - variance
    independent = count * variance / memory if memory > variance > 0 else count
    return Tail(np.sort(values), mean, variance, independent, doubt)


def _smoothed_tail(errors: Floats, smoothed: Floats, method: LimitMethod) -> Tail:
    """Smoothing leaves few independent rows, and so a noisy tail.

    Where the errors (rows,) come in no particular order, reshuffling them shows it far better.
    """
    seen = measure_tail(smoothed, DYNAMIC_DOUBT)
    if method != "auto":
        return seen
    firsts = np.random.default_rng(0).integers(len(errors), size=RESAMPLED_ROWS // RESAMPLED_RUN)
    drawn = errors.take(firsts[:, None] + np.arange(RESAMPLED_RUN), mode="wrap").ravel()
    shuffled = errors.mean() + smooth(drawn - errors.mean(), np.zeros(len(drawn), bool), 0.0)
    if seen.variance > shuffled.var() * (1 + 8 / np.sqrt(len(errors))):  # by more than chance
        return seen
    return replace(seen, ordered=np.sort(shuffled), variance=0.0)


def _without_lone_trips(errors: Floats, rate: float) -> Floats:
    """The kernel's held-out errors (rows,), cut off at a level that several stretches reach.

    A slow plant visits some parts of its curve only once. Held out, such a trip is far from all
    that the fold has seen, and by itself would set a limit that no fault reaches. The final model
    has learnt that part of the curve.
    """
    witnesses = min(WITNESSES, int(rate * len(errors) / 2))
    if witnesses < 2 or len(errors) < STRETCHES:
        return errors
    peaks = sorted(float(stretch.max()) for stretch in np.array_split(errors, STRETCHES))
    return np.minimum(errors, peaks[-witnesses])


def share_rate(choice: KernelChoice, formulas: bool) -> Floats:
    """(PARTS,) how the false-alarm rate is divided between the parts."""
    if choice.name != "rbf":
        return np.array(UNBOUNDED_SHARES)
    shares = np.array(CURVED_SHARES if choice.curved else FLAT_SHARES)
    if formulas:
        shares *= 1 - FORMULA_SHARE
        shares[FORMULA] = FORMULA_SHARE
    return shares


def calibrate(
    parts: Floats, sample: Sample, shares: Floats, settings: MonitorSettings
) -> Calibration:
    """`parts` (rows, PARTS) are held out; DYNAMIC is not yet smoothed, and is NaN after a start."""
    mode, starts, trusted = sample.mode, sample.ages == 0, sample.trusted
    rate, method = settings.false_alarm_rate, settings.limit_method
    parts = np.maximum(parts, 0)
    weights = _mode_weights(parts, mode)
    parts *= weights[mode]
    errors = parts[:, DYNAMIC].copy()
    known = ~np.isnan(errors)
    static = parts[trusted, :DYNAMIC]
    if method == "auto" and shares.argmax() == CURVE:
        static[:, CURVE] = _without_lone_trips(static[:, CURVE], rate * shares[CURVE])
    tails = [measure_tail(part, DOUBT) for part in static.T]
    ceiling = float(np.quantile(errors[known], 0.99)) + NEGLIGIBLE
    for _ in range(4):  # the ceiling depends on the limit, and the limit on the ceiling
        bounded, used = np.minimum(errors, ceiling), ceiling
        typical = float(bounded[known].mean())
        smoothed = typical + smooth(np.where(known, bounded - typical, 0), starts, 0.0)
        tail = _smoothed_tail(bounded[known], smoothed[known], method)
        margin = tail.limit(rate * shares[DYNAMIC], method) - typical
        ceiling = typical + CEILING * max(margin, NEGLIGIBLE)
    parts[:, DYNAMIC] = np.where(known, smoothed, np.nan)
    tails.append(tail)

    def limits_at(stretch: float) -> Floats:
        rates = np.minimum(stretch * rate * shares, 0.5)
        limits = np.array([tail.limit(r, method) for tail, r in zip(tails, rates, strict=True)])
        # Room left for noise and wandering would be undone by a limit that shrank to match.
        linear = slice(LINEAR.start, DYNAMIC)
        limits[linear] = np.maximum(limits[linear], chdtri(1, rate))
        return limits

    def index_at(limits: Floats) -> Floats:
        index: Floats = np.fmax.reduce(parts / limits, axis=1)
        return index

    # Parts often exceed together, which leaves some of the rate unspent.
    low, high = 1.0, min(1 + tail.independent * rate / 5, 3)
    for _ in range(6):
        middle = (low + high) / 2
        over = (index_at(limits_at(middle))[trusted] > 1).mean() > rate
        low, high = (low, middle) if over else (middle, high)
    limits = limits_at(low)
    jump = JUMP * max(float(errors[known].max()), used)
    return Calibration(weights, limits, typical, used, jump, index_at(limits))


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
