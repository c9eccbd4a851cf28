"""What a fit has to tell the user: notes on sensors, and how faults would be caught."""

import numpy as np

from plantwatch_agent.model.arrays import Floats
from plantwatch_agent.model.monitor import Monitor, monitor_outputs
from plantwatch_agent.model.monitor_summary import KnownFault, Power, SensorNote
from plantwatch_agent.model.scorer import MonitorScorer
from plantwatch_trainer.history import History
from plantwatch_trainer.monitor.faults import make_faults
from plantwatch_trainer.monitor.sample import Sample, thin
from plantwatch_trainer.monitor.sensors import duplicates

COARSE = 0.5  # a step of this many standard deviations is worth a note


def note_sensors(sample: Sample, names: tuple[str, ...]) -> tuple[SensorNote, ...]:
    signals = sample.signals
    some = sample.standard[thin(sample.trusted, 2000)]
    kinds = {
        "constant": signals.constant,
        "totaliser": signals.totaliser,
        "on/off": signals.switch,
        "rounded": (signals.resolution > COARSE * sample.scale) & ~signals.switch,
        "duplicate": duplicates(some - some.mean(axis=0)),
        "wandering": sample.wander.loose,
    }
    return tuple(
        SensorNote(kind, tuple(names[column] for column in np.flatnonzero(marked)))
        for kind, marked in kinds.items()
        if marked.any()
    )


def measure_power(monitor: Monitor, healthy: Floats, seed: int) -> tuple[Power, ...]:
    """Against faults made from complete rows (rows, sensors) that the monitor never saw."""
    powers = []
    for fault, rows in make_faults(healthy, np.random.default_rng(seed)).items():
        outputs = monitor_outputs(monitor, rows)
        caught = (outputs["t2"] > monitor.limits.t2) | (outputs["spe"] > monitor.limits.spe)
        powers.append(Power(fault, float(caught.mean())))
    return tuple(powers)


def try_known_faults(monitor: Monitor, faults: History) -> tuple[KnownFault, ...]:
    """Each period of `faults` begins with a start."""
    scorer, suspects = MonitorScorer(monitor), np.empty(len(faults), np.int64)
    for chunk in faults.chunks():
        suspects[chunk] = scorer.score(faults.values[chunk], faults.starts[chunk]).suspect
    outcomes = []
    for period in np.split(suspects, np.flatnonzero(faults.starts[1:]) + 1):
        caught = period >= 0
        delay, suspect = None, None
        if caught.any():
            delay, suspect = (
                int(caught.argmax()),
                faults.names[np.bincount(period[caught]).argmax()],
            )
        outcomes.append(KnownFault(len(period), float(caught.mean()), delay, suspect))
    return tuple(outcomes)
