"""Alarms in the window: faults to remember, or drift that outran the schedule."""

import numpy as np

from plantwatch_agent.adapters.recording import ALARM, Recording
from plantwatch_agent.model.arrays import Bools, Ints
from plantwatch_trainer.refit.case import Case
from plantwatch_trainer.refit.course import ramp_speed
from plantwatch_trainer.refit.gate import FaultRows, exceeding
from plantwatch_trainer.refit.gauge import Gauge
from plantwatch_trainer.refit.levelling import Leveller
from plantwatch_trainer.refit.memory import Fault, Memory, merged
from plantwatch_trainer.refit.window import Window, read_window

FASTEST_DRIFT = 0.5  # commissioning standard deviations in a window
LEAST_INTERVALS = 1.5  # a window counts as at least so many refit intervals long
LONGEST_OUTRUN = 1000  # rows, or else two refit intervals
LEAST_CONTEXT = 200  # rows
SAMPLE = (10_000, 1_000_000)  # rows and cells
LEAST_FAULT = 30  # alarmed rows; a false alarm is seldom as long
FAULT_ROWS = 100
MOST_FAULTS = 20
QUIET = 5  # times the false alarm rate asked for, under which a monitor finds rows healthy
KEPT_OF_STANDING, KEPT_OF_PAST = 0.9, 0.6


def outrunning_drift(case: Case, window: Window, gauge: Gauge) -> Bools:
    """The rows of a standing alarm, if they only carry on a slow, steady drift from before it.

    They are not fitted on. They show how far the drift has gone, and they are no fault to remember.
    """
    numbers, verdicts = window.rows.numbers, window.verdicts
    marked = np.zeros(len(numbers), np.bool_)
    if not verdicts.episodes or verdicts.healthy[verdicts.episodes[-1].stop :].any():
        return marked
    start = verdicts.episodes[-1].start
    length = len(numbers) - start
    if length > max(2 * window.interval, LONGEST_OUTRUN) or not verdicts.healthy[:start].any():
        return marked
    marked[start:] = verdicts.running[start:]
    context = marked.copy()
    before = slice(max(start - max(length // 2, LEAST_CONTEXT), 0), start)
    context[before] = verdicts.healthy[before]
    speed = ramp_speed(gauge, case.completed(read_window(case, window, context, SAMPLE)))
    span = max(case.settings.window or 0, LEAST_INTERVALS * window.interval)
    fastest = FASTEST_DRIFT * case.commissioned.monitor.scale / span
    return marked & (speed is not None and bool((np.abs(speed) <= fastest).all()))


def unsettled(window: Window, drifted: Bools) -> bool:
    """Whether a fault stands, or ended too lately to tell that it has not merely paused."""
    for episode in reversed(window.verdicts.episodes):
        alarmed = len(window.alarmed(episode))
        if alarmed >= LEAST_FAULT and not drifted[episode].any():
            since = window.verdicts.healthy[episode.stop :].sum() + drifted.sum()
            return bool(since < min(alarmed, window.interval // 2))
    return False


def case_for_baseline(case: Case, window: Window, fitted_to: int) -> str | None:
    """Why an alarm should be left to the baseline's monitor, if so.

    Either it finds the alarmed rows healthy, or the refits were not needed and alarm no less.
    """
    first, current = case.baseline.monitor, case.current.monitor
    fresh = window.rows.numbers >= max(case.rows.stop - window.interval, fitted_to)
    alarmed = fresh & window.rows.flag(ALARM) & window.verdicts.running
    if alarmed.sum() < FAULT_ROWS or np.array_equal(first.mean, current.mean):
        return None
    rows = read_window(case, window, alarmed, SAMPLE).rows
    then, now = exceeding(first, rows), exceeding(current, rows)
    quiet = QUIET * case.commissioned.settings["monitor"]["false_alarm_rate"]
    if then <= min(quiet, now / 2):  # as when a sensor that had drifted is calibrated
        return f"it exceeds on {then:.0%} of the alarmed rows, against {now:.0%}"
    before = window.verdicts.healthy.copy()
    before[np.flatnonzero(before)[: -max(window.interval, FAULT_ROWS)]] = False
    if then > now or before.sum() < FAULT_ROWS:
        return None
    undrifted = exceeding(first, read_window(case, window, before, SAMPLE).rows) <= quiet
    return "the plant had not drifted from it before this alarm" if undrifted else None


def note_faults(
    case: Case, window: Window, memory: Memory, leveller: Leveller, drifted: Bools
) -> Memory:
    """Keep some rows of each alarm that has ended since the last refit."""
    faults, rows = list(memory.notes.faults), memory.faulty
    course = leveller.course
    for episode in window.verdicts.episodes[-MOST_FAULTS:]:
        alarmed = window.alarmed(episode)
        standing = episode.stop == len(window.rows.numbers)
        if len(alarmed) < LEAST_FAULT or standing or drifted[episode].any():
            continue
        if alarmed[0] >= memory.notes.excused and not any(f.end > alarmed[0] for f in faults):
            kept = _middle(alarmed)
            offset = course.level - course.shifts(kept[:1])[0]
            faults.append(Fault(int(kept[0]), int(alarmed[-1]) + 1, offset.tolist()))
            rows = merged(rows, case.read(kept))
    faults = faults[-MOST_FAULTS:]
    rows = rows.take(rows.numbers >= (faults[0].first if faults else 0))
    return Memory(memory.notes, memory.healthy, rows).noting(faults=faults)


def faults_to_catch(
    case: Case, window: Window, memory: Memory, leveller: Leveller, drifted: Bools
) -> list[FaultRows]:
    """Remembered faults as they would read now, and a standing alarm's latest rows."""
    found = []
    for fault in memory.notes.faults:
        rows = _rows_of(memory.faulty, fault)
        # One in the window is taken as it was: later rows may have the same fault, unalarmed.
        if fault.end <= window.first:
            rows = leveller.move(rows, leveller.course.level - fault.offset)
        found.append(FaultRows(rows.rows, KEPT_OF_PAST))
    for episode in window.verdicts.episodes[-1:]:
        if episode.stop == len(window.rows.numbers) and not drifted.any():
            latest = case.read(window.alarmed(episode)[-FAULT_ROWS:])
            found.append(FaultRows(latest.rows, KEPT_OF_STANDING))
    return [fault for fault in found if len(fault.rows.times)]


def _middle(numbers: Ints) -> Ints:
    first = max(len(numbers) - FAULT_ROWS, 0) // 2
    return numbers[first : first + FAULT_ROWS]


def _rows_of(rows: Recording, fault: Fault) -> Recording:
    return rows.take((rows.numbers >= fault.first) & (rows.numbers < fault.end))
