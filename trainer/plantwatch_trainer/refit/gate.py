"""Whether a candidate monitor is better than the current one, on rows that neither has seen."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from plantwatch_agent.core.aligner import Rows
from plantwatch_agent.model.arrays import Floats
from plantwatch_agent.model.estimate import estimate_missing
from plantwatch_agent.model.monitor import Limits, Monitor
from plantwatch_agent.model.scorer import MonitorScorer
from plantwatch_trainer.monitor.faults import make_faults
from plantwatch_trainer.refit.specimen import USUAL_QUANTILE, RefittableModel

SPOILED_ROWS = 1000
MOST_POWER_LOST = 0.15  # against the current monitor
MOST_POWER_LOST_EVER = 0.3  # against the commissioned one, so that small losses cannot add up
WIDEST = 1.5  # times its own limits, for a candidate
POWER_GAIN = 0.05
STRAINED = 1.4  # times the usual share of rows with a high index
RUN_LENGTH = 4  # exceedances come in runs, so a share of them is less certain than its count says


class Verdict(NamedTuple):
    promote: bool
    reason: str
    figures: dict[str, dict[str, float]] = {}  # noqa: RUF012 - never changed


class FaultRows(NamedTuple):
    rows: Rows
    least_kept: float  # the share of the current monitor's detection that a candidate must keep


@dataclass(frozen=True)
class Exam:
    rate: float  # of false alarms, as asked for
    newest: Rows  # the latest held-out rows, as they were read
    coming: Rows  # all held-out rows, as they are expected to read until the next refit
    older: Rows  # the commissioning rows, likewise
    faults: Sequence[FaultRows]
    first_power: float | None  # the commissioned monitor's; None to learn an accepted period


class Marks(NamedTuple):
    false_share: float
    false_share_coming: float
    false_share_older: float
    strain: float  # the share of coming rows over the usual index: it rises before exceedances do
    made_up_faults_caught: float
    made_up_faults_caught_older: float


def judge(exam: Exam, current: RefittableModel, candidate: RefittableModel) -> Verdict:
    old, new = _marks(exam, current), _marks(exam, candidate)
    figures = {
        name: {key: round(value, 4) for key, value in marks._asdict().items()}
        for name, marks in (("current", old), ("candidate", new))
    }
    objection = _false_alarms(exam, old, new)
    if not objection and exam.first_power is not None:
        objection = _dullness(old, new, exam.first_power) or _blindness(exam, current, candidate)
    if objection:
        return Verdict(False, objection, figures)
    merit = _merit(exam, old, new)
    return Verdict(bool(merit), merit or "the current monitor does as well as a new one", figures)


def power(monitor: Monitor, rows: Rows) -> float:
    """The share of made-up faults caught, on rows that did not exceed before they were spoiled."""
    return float((_spoiled_index(monitor, rows) > 1).mean())


def no_keener(model: RefittableModel, rows: Rows, most_power: float) -> RefittableModel:
    """The model, with limits widened until its power on these rows is no more than this.

    A refit sees no rows from alarms, and none of the wander that levelling took out. So where it
    seems keener than the commissioned monitor, it would only raise more false alarms.
    """
    monitor = model.monitor
    factor = float(np.clip(np.quantile(_spoiled_index(monitor, rows), 1 - most_power), 1, WIDEST))
    limits, typical = monitor.limits, monitor.dynamics.typical
    wider = Limits(
        factor * limits.t2, factor * limits.spe, typical + factor * (limits.dynamic - typical)
    )
    widened = replace(monitor, limits=wider)
    before, after = (np.nanquantile(_index(m, rows), USUAL_QUANTILE) for m in (monitor, widened))
    specimen = replace(model.specimen, usual_index=model.specimen.usual_index * after / before)
    return replace(model, monitor=widened, specimen=specimen)


def _spoiled_index(monitor: Monitor, rows: Rows) -> Floats:
    picked = np.linspace(0, len(rows.times) - 1, SPOILED_ROWS).astype(np.int64)
    values = estimate_missing(monitor, rows.values[picked])
    alone = Rows(rows.times[picked], values, np.ones(SPOILED_ROWS, np.bool_))
    quiet = _index(monitor, alone) <= 1
    faults = make_faults(values, np.random.default_rng(0)).values()
    found = [_index(monitor, alone._replace(values=spoiled))[quiet] for spoiled in faults]
    return np.concatenate(found) if quiet.any() else np.zeros(1)


def _marks(exam: Exam, model: RefittableModel) -> Marks:
    monitor = model.monitor
    coming = _index(monitor, exam.coming)
    return Marks(
        exceeding(monitor, exam.newest),
        float((coming > 1).mean()),
        exceeding(monitor, exam.older),
        float((coming > model.specimen.usual_index).mean()),
        power(monitor, exam.coming),
        power(monitor, exam.older),
    )


def _false_shares(exam: Exam, old: Marks, new: Marks) -> list[tuple[str, Rows, float, float]]:
    sets = (
        ("the newest rows", exam.newest),
        ("the rows expected next", exam.coming),
        ("the commissioning rows at today's calibration", exam.older),
    )
    return [(*named, before, after) for named, before, after in zip(sets, old, new, strict=False)]


def _false_alarms(exam: Exam, old: Marks, new: Marks) -> str | None:
    for what, rows, before, after in _false_shares(exam, old, new):
        allowed = max(before, exam.rate)
        if after > allowed + _chance(allowed, rows):
            return f"exceedances would rise from {before:.1%} to {after:.1%} of {what}"
    return None


def _dullness(old: Marks, new: Marks, first: float) -> str | None:
    before, after = old.made_up_faults_caught, new.made_up_faults_caught
    # A monitor on the brink of exceeding catches everything, which is no virtue.
    if after < before - MOST_POWER_LOST and not _is_strained(old):
        return f"a new monitor catches {after:.0%} of made-up faults, against {before:.0%}"
    if (after := new.made_up_faults_caught_older) < first - MOST_POWER_LOST_EVER:
        return f"a new monitor catches {after:.0%} of made-up faults, against {first:.0%} at first"
    return None


def _blindness(exam: Exam, current: RefittableModel, candidate: RefittableModel) -> str | None:
    for rows, least_kept in exam.faults:
        before, after = (exceeding(c.monitor, rows) for c in (current, candidate))
        if before >= 0.5 and after < least_kept * before:
            return f"a new monitor catches {after:.0%} of a remembered fault, against {before:.0%}"
    return None


def _merit(exam: Exam, old: Marks, new: Marks) -> str | None:
    for what, rows, before, after in _false_shares(exam, old, new):
        if before > exam.rate + _chance(exam.rate, rows) and after < before * 2 / 3:
            return f"exceedances fall from {before:.1%} to {after:.1%} of {what}"
    if _is_strained(old) and new.strain < old.strain * 2 / 3:
        return "healthy rows have been creeping toward the current monitor's limits"
    before, after = old.made_up_faults_caught, new.made_up_faults_caught
    # The gain must be on the commissioning rows too, or it may be only a season forgotten. And it
    # counts only as far as it wins back what following a drift had cost.
    regained = min(new.made_up_faults_caught_older, exam.first_power or 1.0)
    gain = min(after - before, regained - old.made_up_faults_caught_older)
    if gain > POWER_GAIN and not _is_strained(new):
        return f"the new monitor catches {after:.0%} of made-up faults, against {before:.0%}"
    return None


def _is_strained(marks: Marks) -> bool:
    return marks.strain > STRAINED * (1 - USUAL_QUANTILE)


def _chance(share: float, rows: Rows) -> float:
    """Two standard errors of a share of these rows."""
    return 2 * math.sqrt(RUN_LENGTH * share * (1 - share) / len(rows.times))


def exceeding(monitor: Monitor, rows: Rows) -> float:
    return float((_index(monitor, rows) > 1).mean())


def _index(monitor: Monitor, rows: Rows) -> Floats:
    return MonitorScorer(monitor).score(rows.values, rows.starts).index
