"""Fits the process monitor: screen the history, choose settings, set limits, and fit."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from plantwatch_agent.errors import UserError
from plantwatch_agent.model.arrays import Bools, Floats
from plantwatch_agent.model.dynamics import prediction_errors
from plantwatch_agent.model.monitor import FARTHEST, Dynamics, Limits, Monitor, assess
from plantwatch_agent.model.monitor_summary import MonitorSummary, SensorNote, Tally
from plantwatch_trainer.history import History, Progress
from plantwatch_trainer.monitor.assembly import fit_spectrum, thin
from plantwatch_trainer.monitor.autoregression import choose_memory, fit_filters
from plantwatch_trainer.monitor.kpca import narrowed
from plantwatch_trainer.monitor.limits import calibrate
from plantwatch_trainer.monitor.linear import choose_ridge, measure_scatter, place_modes
from plantwatch_trainer.monitor.sample import FOLDS, prepare
from plantwatch_trainer.monitor.screening import screen
from plantwatch_trainer.monitor.selection import choose_kernel
from plantwatch_trainer.monitor.sensors import flat_limits
from plantwatch_trainer.monitor.settings import MonitorSettings

LEAST_ROWS = 30
SHARES = np.array([0.05, 0.15, 0.1, 0.2, 0.5])


@dataclass(frozen=True)
class MonitorFit:
    monitor: Monitor
    used: Bools  # (rows,) those of the history kept as healthy
    held_out_index: Floats  # `index` of rows that the fit scoring them never saw, in time order
    held_out_starts: Bools  # where those rows do not follow the one before
    summary: MonitorSummary


def fit_monitor(
    history: History, settings: MonitorSettings, progress: Progress, faults: History | None = None
) -> MonitorFit:
    if len(history) < LEAST_ROWS:
        raise UserError(f"{len(history)} rows are too few: at least {LEAST_ROWS} are needed")
    size = min(40_000, (4 << 20) // len(history.names))
    screening = screen(history, history.sample(size // 4)[0].values[:])
    healthy, _ = history.sample(size, screening.used)
    sample = prepare(healthy)
    everything = np.ones(len(healthy), bool)
    splits = [sample.split(fold) for fold in range(FOLDS)]
    scatters = [measure_scatter(sample, fitted) for fitted, _ in splits]
    whole = measure_scatter(sample, everything)
    ridge = choose_ridge(sample, scatters)
    choice, curved = choose_kernel(sample, scatters, ridge, settings, faults)
    memory = choose_memory(sample, whole.ellipsoid(ridge, 1), settings.lags)
    flat, resting = flat_limits(history, screening.used, healthy.values[:], sample.signals)

    def build(rows, scatter):
        ellipsoid = scatter.ellipsoid(ridge, whole.patterns())
        origin = sample.standard[rows].mean(axis=0)
        chunk = sample.standard[thin(rows & sample.trusted, 6000)] - origin
        kpca = fit_spectrum(sample, rows, origin, ellipsoid, choice, [chunk], settings.seed).keep(
            choice.components
        )
        mean, ones = sample.mean + origin * sample.unit, np.ones((sample.modes, 2))
        dynamics = Dynamics(fit_filters(sample, rows, ellipsoid, memory), 0.0, 0.0, ones[:, 0])
        return origin, Monitor(
            mean,
            sample.scale,
            sample.unit,
            mean - FARTHEST * sample.unit,
            mean + FARTHEST * sample.unit,
            place_modes(sample.centres(rows) - origin, ellipsoid),
            ellipsoid,
            kpca,
            curved,
            ones,
            ones,
            dynamics,
            Limits(1, 1, 1),
            flat,
            resting,
        )

    parts = np.full((len(healthy), 5), np.nan)
    for (fitted, held), scatter in zip(splits, scatters, strict=True):
        origin, monitor = build(fitted, scatter)
        seen = assess(monitor, sample.standard - origin)
        parts[held, :4] = np.hstack([seen.kernel, seen.linear])[held]
        errors = prediction_errors(monitor.dynamics.filters, seen.along)
        parts[held, 4] = np.append(np.zeros(memory.lags), np.vecdot(errors, errors))[held]
    parts[sample.ages < memory.lags, 4] = np.nan
    cal = calibrate(
        parts,
        sample.mode,
        healthy.starts,
        sample.trusted,
        SHARES,
        settings.false_alarm_rate,
        settings.limit_method,
    )
    _, monitor = build(everything, whole)
    monitor = replace(
        monitor,
        kpca=narrowed(monitor.kpca, sample.standard[:1000]),
        kernel_weights=cal.weights[:, :2].copy(),
        linear_weights=cal.weights[:, 2:4] * cal.limits[:2] / cal.limits[2:4],
        dynamics=Dynamics(
            monitor.dynamics.filters, cal.typical, cal.ceiling, cal.weights[:, 4].copy()
        ),
        limits=Limits(*map(float, cal.limits[[0, 1, 4]])),
    )
    summary = MonitorSummary(
        choice.name,
        choice.width,
        choice.landmarks,
        choice.components,
        memory.lags,
        sample.modes,
        settings.limit_method,
        int(screening.used.sum()),
        0,
        tuple(Tally(k, v) for k, v in screening.left_out.items() if v),
        (),
        settings.false_alarm_rate,
        len(cal.index),
        float((cal.index > 1).mean()),
        (),
        (),
    )
    return MonitorFit(monitor, screening.used, cal.index, healthy.starts, summary)
