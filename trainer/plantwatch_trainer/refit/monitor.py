"""One refit of the monitor: choose the rows, measure the drift, fit a candidate, and judge it."""

from dataclasses import dataclass, replace

import numpy as np

from plantwatch_agent.adapters.ledger import MOST_ACCEPTED, Drift
from plantwatch_agent.adapters.recording import ALARM
from plantwatch_agent.core.times import iso
from plantwatch_agent.errors import UserError
from plantwatch_agent.model.arrays import Bools, Floats, Ints
from plantwatch_agent.wording import listed
from plantwatch_trainer.monitor.fit import fit_monitor
from plantwatch_trainer.monitor.settings import MonitorSettings
from plantwatch_trainer.refit.accepted import assess_change, side_by_side
from plantwatch_trainer.refit.case import Case
from plantwatch_trainer.refit.course import LEAST_ERA
from plantwatch_trainer.refit.faults import (
    case_for_baseline,
    faults_to_catch,
    note_faults,
    outrunning_drift,
    unsettled,
)
from plantwatch_trainer.refit.gate import MOST_POWER_LOST, Exam, Verdict, judge, no_keener, power
from plantwatch_trainer.refit.gauge import Gauge, make_gauge
from plantwatch_trainer.refit.material import Material, gather
from plantwatch_trainer.refit.memory import Memory, Notes
from plantwatch_trainer.refit.movement import despiked, loosened_too_far, moved_too_far, scatter_of
from plantwatch_trainer.refit.specimen import RefittableModel, take_specimen
from plantwatch_trainer.refit.window import Window, remember, survey
from plantwatch_trainer.training import origin_of

LEAST_NEW = 100  # healthy rows since the current monitor was fitted
RATE_SHARE = 0.6  # of the false alarms asked for; the rest went out with the alarms they raised
MOST_AVERAGED = 5000  # rows


@dataclass(frozen=True)
class MonitorOutcome:
    verdict: Verdict
    drift: Drift | None
    memory: Memory
    model: RefittableModel | None = None  # the one with the monitor to promote
    added: bool = False  # it knows an accepted state beside the old ones, so it is the baseline


def refit_monitor(case: Case, memory: Memory) -> MonitorOutcome:
    window = survey(case, memory.notes)
    reference = case.completed(case.baseline.specimen.recording()).values
    gauge = make_gauge(case.baseline.monitor, reference)
    drifted = outrunning_drift(case, window, gauge)
    usable = (window.verdicts.healthy & window.inside) | drifted
    new = int((usable & (window.rows.numbers >= memory.notes.fitted)).sum())
    troubled = unsettled(window, drifted)
    if window.taught.any() and not window.teaching and window.rows.flag(ALARM)[-1]:
        reason = f"the accepted period has fewer than {LEAST_ERA} rows; accept a longer one"
        return MonitorOutcome(Verdict(False, reason), case.ledger.drift, memory)
    if not (window.teaching or troubled) and new < LEAST_NEW:
        reason = f"only {new:,} new healthy rows have been recorded"
        return MonitorOutcome(Verdict(False, reason), case.ledger.drift, memory)
    memory = remember(case, window, memory).noting(seen=case.rows.stop, interval=window.interval)
    if troubled and not window.teaching:
        return _wait_or_reinstate(case, window, memory)

    material = gather(case, window, memory, gauge, usable)
    memory = note_faults(case, window, memory, material.leveller, drifted)
    if window.teaching:
        mean, scatter = _state(case, material, material.taught)
        homes = [*memory.notes.homes, mean.tolist()][-MOST_ACCEPTED:]
        memory = memory.noting(homes=homes, scatter=scatter.tolist())
    if drift := _drift(case, memory.notes, material, reference):
        reason = f"{listed(list(drift.moved))} moved past the bound since commissioning"
        outcome = MonitorOutcome(Verdict(False, reason), drift, memory)
    elif window.teaching:
        outcome = _learn_accepted(case, memory, material, gauge, drifted)
    else:
        outcome = _try_candidate(case, memory, material, drifted)
    # An accepted alarm that could not be learned is tried again while it is in the window.
    if outcome.model or not (window.taught & window.rows.flag(ALARM))[-window.size :].any():
        outcome = replace(outcome, memory=outcome.memory.noting(handled=case.ledger.told))
    return outcome


def _wait_or_reinstate(case: Case, window: Window, memory: Memory) -> MonitorOutcome:
    """Nothing is learned in a fault."""
    if why := case_for_baseline(case, window, memory.notes.fitted):
        memory = memory.noting(fitted=case.rows.stop, barred=case.rows.stop)
        version = case.ledger.baseline
        which = f"monitor of version {version}" if version else "commissioned monitor"
        verdict = Verdict(True, f"the {which} is back, as {why}")
        return MonitorOutcome(verdict, None, memory, case.baseline)
    reason = "a process alarm stands or has just cleared. If this is the new normal, accept it"
    return MonitorOutcome(Verdict(False, reason), case.ledger.drift, memory)


def _drift(case: Case, notes: Notes, material: Material, reference: Floats) -> Drift | None:
    before, names, first = case.ledger.drift, case.current.sensors, case.commissioned.monitor
    flagged = [names.index(name) for name in before.moved] if before else []
    bound = case.settings.drift_bound
    mean, scatter = _state(case, material, material.recent if material.window.teaching else None)
    usual = np.maximum(scatter_of(case.baseline.monitor, reference), notes.scatter or 0)
    moved = moved_too_far(first, reference, mean, notes.homes, bound, flagged)
    moved = moved or loosened_too_far(first.scale, usual, scatter, bound, flagged)
    since = before.first if before else float(material.rows.times[0])
    return Drift(since, {names[column]: size for column, size in moved.items()}) if moved else None


def _state(case: Case, material: Material, marked: Bools | None) -> tuple[Floats, Floats]:
    """The mean and scatter of the window's rows, or the marked ones, as they would read now."""
    positions = np.arange(len(material.recent)) if marked is None else np.flatnonzero(marked)
    rows = material.rows.take(positions[:: len(positions) // MOST_AVERAGED + 1])
    values = case.completed(material.leveller.level(rows)).values
    unshifted = values - material.leveller.course.level
    return despiked(values).mean(axis=0), scatter_of(case.baseline.monitor, unshifted)


def _learn_accepted(
    case: Case, memory: Memory, material: Material, gauge: Gauge, drifted: Bools
) -> MonitorOutcome:
    """Keep the old state too, unless it was a sensor's error or would blunt the monitor."""
    change = assess_change(case, memory.notes, material, gauge)
    instead = _try_candidate(case, memory, material, drifted)
    if instead.model:
        instead = replace(instead, memory=instead.memory.noting(offset=change.offset))
    if not change.recurs and (change.calibration or case.ledger.drift):
        return instead
    both = _try_candidate(case, memory, side_by_side(case, memory.notes, material), drifted)
    if not both.model:
        return instead
    if instead.model and not change.recurs:
        rows = material.rows.take(material.taught).rows
        if power(both.model.monitor, rows) < power(instead.model.monitor, rows) - MOST_POWER_LOST:
            return instead
    reason = f"{both.verdict.reason}. The state before the accepted period stays normal too"
    verdict = both.verdict._replace(reason=reason)
    return MonitorOutcome(verdict, None, both.memory.noting(offset=[]), both.model, added=True)


def _try_candidate(
    case: Case, memory: Memory, material: Material, drifted: Bools
) -> MonitorOutcome:
    window, leveller = material.window, material.leveller
    settings = MonitorSettings(**case.commissioned.settings["monitor"])
    held = material.hold_out(memory.notes.fitted)
    try:
        candidate = _fit(case, material, held, settings)
    except UserError as error:
        return MonitorOutcome(Verdict(False, f"no monitor can be fitted: {error}"), None, memory)
    if memory.notes.power is None:
        memory = memory.noting(power=power(case.baseline.monitor, material.specimen.rows))
    ahead = np.linspace(0, window.interval, len(held))
    exam = Exam(
        rate=settings.false_alarm_rate,
        newest=material.rows.take(held if window.teaching else held[len(held) // 2 :]).rows,
        coming=leveller.level(material.rows.take(held), ahead).rows,
        older=leveller.level(material.specimen, window.interval / 2).rows,
        faults=faults_to_catch(case, window, memory, leveller, drifted),
        first_power=None if window.teaching else memory.notes.power,
    )
    if exam.first_power is not None:
        candidate = no_keener(candidate, exam.older, exam.first_power)
    verdict = judge(exam, case.current, candidate)
    if not verdict.promote:
        return MonitorOutcome(verdict, None, memory)
    memory = memory.noting(fitted=case.rows.stop)
    if drifted.any():
        memory = memory.noting(excused=case.rows.stop)
    if window.teaching:
        memory = memory.noting(power=power(candidate.monitor, exam.older))
    return MonitorOutcome(verdict, None, memory, candidate)


def _fit(case: Case, material: Material, held: Ints, settings: MonitorSettings) -> RefittableModel:
    current, first = case.current, case.commissioned.monitor
    history = material.fitting_rows(current.sensors, held)
    settings = replace(settings, false_alarm_rate=RATE_SHARE * settings.false_alarm_rate)
    # Cut up and repeated as these rows are, they no longer show a totaliser to be one.
    totalisers = case.commissioned.validation.monitor.totalisers
    fit = fit_monitor(history, settings, lambda _: None, totalisers=totalisers)
    note = f"A refit of version {current.version}, on this window and older rows."
    times = material.rows.times
    return replace(
        current,
        # Only unbroken history shows how long a value may stay flat, and these rows are cut up.
        monitor=replace(fit.monitor, flat_limits=first.flat_limits, resting=first.resting),
        specimen=take_specimen(history, fit, [np.full(len(history), np.nan)] * len(current.soft)),
        origin=replace(
            origin_of(history, (), [note]), first=iso(times.min()), last=iso(times.max())
        ),
        validation=replace(current.validation, monitor=fit.summary),
    )
