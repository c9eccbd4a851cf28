"""Which recorded rows are healthy, going by what the agent made of them at the time.

Only the alarm itself counts, never its acknowledgement or shelving. Lone exceedances stay in:
without them the limits would tighten at every refit.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from plantwatch_agent.adapters.ledger import Accepted
from plantwatch_agent.adapters.recording import ALARM, STOPPED, Recording
from plantwatch_agent.model.arrays import Bools, Ints
from plantwatch_agent.model.manifest import Delays

LEAST_LEAD = 40  # rows left out before an alarm or a stop
LEAD_DELAYS = 3  # or this many on-delays
TRAIL = 10  # rows left out after one
SMOOTHING_ROWS = 101
ALARMED_SHARE = (
    0.1  # a strained stretch with this many alarmed rows is one fault that comes and goes
)


class Verdicts(NamedTuple):
    """Each array has one entry for each row of the recording."""

    running: Bools  # judged by a model, with the equipment running
    healthy: Bools
    accepted: Bools
    episodes: list[slice]  # alarms with their lead-up, oldest first, but for accepted ones


def judge_rows(
    rows: Recording, delays: Delays, usual_index: float, periods: Sequence[Accepted]
) -> Verdicts:
    """`usual_index` is what one healthy row in five exceeds."""
    lead = max(LEAST_LEAD, LEAD_DELAYS * delays.on_rows)
    stopped = rows.flag(STOPPED)
    running = np.isfinite(rows.indices) & ~_widened(stopped, LEAST_LEAD // 4, 0)
    alarmed = rows.flag(ALARM)
    suspect = _widened(alarmed, lead, TRAIL)
    half = SMOOTHING_ROWS // 2
    high = _count_near(rows.indices > usual_index, half, half)
    strained = _widened(2 * high > _count_near(running, half, half), half, half)
    for stretch in stretches(suspect | strained):
        if alarmed[stretch].mean() >= ALARMED_SHARE:
            suspect[stretch] = True
    accepted = accepted_rows(rows, periods) & running
    episodes = [s for s in stretches(suspect) if alarmed[s].any() and not accepted[s].any()]
    return Verdicts(running, running & (accepted | ~suspect), accepted, episodes)


def accepted_rows(rows: Recording, periods: Sequence[Accepted]) -> Bools:
    """Each period's rows from its first alarm, if it has one: there the new normal began."""
    accepted = np.zeros(len(rows.times), np.bool_)
    for period in periods:
        inside = (rows.times >= period.first) & (rows.times <= period.last)
        begun = np.logical_or.accumulate(inside & rows.flag(ALARM))
        accepted |= inside & begun if begun.any() else inside
    return accepted


def stretches(marked: Bools) -> list[slice]:
    edges = np.flatnonzero(np.diff(marked, prepend=False, append=False)).tolist()
    return [slice(first, end) for first, end in zip(edges[::2], edges[1::2], strict=True)]


def _widened(marked: Bools, before: int, after: int) -> Bools:
    return _count_near(marked, after, before) > 0


def _count_near(marked: Bools, back: int, ahead: int) -> Ints:
    """For each row, how many are marked from `back` rows before it to `ahead` rows after."""
    totals = np.cumsum(np.pad(marked, (back + 1, ahead)))
    counts: Ints = totals[back + ahead + 1 :] - totals[: len(marked)]
    return counts
