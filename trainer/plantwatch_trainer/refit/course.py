"""The course that the sensors' offset has taken, and where it is heading.

Old rows show operating points that the window lacks, but with the calibration of their day. Mixed
in as they are, they would blunt the monitor on the very sensor that drifts. So each era of rows is
moved to the offset expected until the next refit.
"""

from dataclasses import dataclass
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from plantwatch_agent.adapters.recording import Recording
from plantwatch_agent.model.arrays import Floats, Ints
from plantwatch_trainer.refit.gauge import DOUBT, MOST_ROWS, Gauge

LEAST_ERA = 30  # rows
RECENT_ERAS = 12
OLDER_ERAS = 24
RAMP_ERAS = 24
MOST_JUMP = 0.25  # of a ramp's rise may have come in one step


class Track(NamedTuple):
    positions: Floats  # (eras,) the mean row number of each
    offsets: Floats  # (eras, sensors)
    explained: bool  # whether a shift accounted for every era


@dataclass(frozen=True)
class Course:
    firsts: Ints  # (eras,) the number of the first row of each era before the recent rows
    lags: Floats  # (eras, sensors) how far each falls short of `level`
    recent: int  # the number of the first recent row; from there the offset follows a line
    now: int
    level: Floats  # (sensors,) the offset at row `now`
    slope: Floats  # (sensors,) its change a row

    def shifts(self, numbers: Ints, ahead: Floats | float = 0.0) -> Floats:
        """What to add to the rows with these numbers to make them read as `ahead` rows from now."""
        recent = numbers >= self.recent
        era = np.maximum(np.searchsorted(self.firsts, numbers, side="right") - 1, 0)
        shifts = np.outer(ahead + (self.now - numbers) * recent, self.slope)
        shifts[~recent] += self.lags[era[~recent]]
        return shifts


def chart_course(gauge: Gauge, older: list[Recording], recent: Recording, now: int) -> Course:
    """All rows are complete and in order. No era spans two of the `older` parts."""
    total = sum(len(part.numbers) for part in older)
    eras = [
        era
        for part in older
        for era in _split(part, max(2, OLDER_ERAS * len(part.numbers) // total))
    ]
    before = _track(gauge, eras, np.zeros(len(gauge.mean)))
    latest = _track(gauge, _split(recent, RECENT_ERAS), before.offsets[-1])
    middle, mean = latest.positions.mean(), latest.offsets.mean(axis=0)
    slope = _slope(gauge, latest)
    span = recent.numbers[-1] - recent.numbers[0]
    now = min(
        now, int(recent.numbers[-1] + span)
    )  # a trend vouches for no more than its own length
    level = mean + slope * (now - middle)
    sampling = len(gauge.wander) / min(total / len(eras), MOST_ROWS)
    lags = gauge.believed(level - before.offsets, sampling)
    firsts = np.array([era.numbers[0] for era in eras])
    return Course(firsts, lags, int(recent.numbers[0]), now, level, slope)


def ramp_speed(gauge: Gauge, rows: Recording) -> Floats | None:
    """Each sensor's change a row, if the offset of these rows rose steadily and without a jump."""
    track = _track(gauge, _split(rows, RAMP_ERAS), np.zeros(len(gauge.mean)))
    count = len(track.positions)
    if not track.explained or count < RAMP_ERAS // 3:
        return None
    t = (track.positions - track.positions[0]) / np.ptp(track.positions)
    whitened = track.offsets @ gauge.whitening

    def fit(*terms: Floats) -> tuple[float, Floats]:
        design = np.column_stack([np.ones(count), t, *terms])
        weights: Floats = np.linalg.pinv(design) @ track.offsets
        return float(((whitened - design @ weights @ gauge.whitening) ** 2).sum()), weights

    bends = [np.maximum(t - knot, 0) for knot in t[: count * 3 // 4]]
    error, weights, bend = min(((*fit(bend), bend) for bend in bends), key=lambda f: f[0])
    rise = gauge.size(weights[1] + weights[2] * bend[-1])
    jumps = [fit(b, 1.0 * (t >= knot)) for b in (bend, bends[0]) for knot in t[1:]]
    jump_error, jump_weights = min(jumps, key=lambda f: f[0])
    chance = jump_error / (count - 4)
    jumped = error - jump_error > 2 * DOUBT * chance
    if rise < 2 * DOUBT * chance:
        return None
    if jumped and gauge.size(jump_weights[3]) > MOST_JUMP**2 * rise:
        return None
    return gauge.culprit_move((weights[1] + weights[2]) / np.ptp(track.positions))


def _split(rows: Recording, most: int) -> list[Recording]:
    count = len(rows.numbers)
    edges = np.linspace(0, count, min(most, max(count // LEAST_ERA, 1)) + 1).astype(np.int64)
    return [rows.take(slice(a, b)) for a, b in pairwise(edges) if b > a]


def _track(gauge: Gauge, eras: list[Recording], offset: Floats) -> Track:
    """An era that no shift explains, such as a new operating mode, keeps the offset before it."""
    offsets, explained = [], True
    for era in eras:
        found = gauge.offset(era.values, offset)
        explained &= found is not None
        offsets.append(offset := offset if found is None else found)
    return Track(np.array([era.numbers.mean() for era in eras]), np.array(offsets), explained)


def _slope(gauge: Gauge, track: Track) -> Floats:
    count = len(track.positions)
    if count < 4:
        return np.zeros(len(gauge.mean))
    t = track.positions - track.positions.mean()
    offsets = track.offsets - track.offsets.mean(axis=0)
    slope, span = t @ offsets / (t @ t), float(np.ptp(t))
    misses = (offsets - np.outer(t, slope)) @ gauge.whitening
    scatter = np.vdot(misses, misses) + 1e-300
    # Where the misses run on from one era to the next, the offset is wandering, not drifting.
    carried = np.clip(np.vdot(misses[1:], misses[:-1]) / scatter + 2 / count, 0, 0.8)
    chance = scatter / (count - 2) / (t @ t) * (1 + carried) / (1 - carried)
    return gauge.believed(slope * span, chance * span**2) / span
