"""Chooses the kernel's settings by their power against made-up faults, on held-out rows."""

from dataclasses import dataclass, replace

import numpy as np

from plantwatch_agent.model.arrays import Bools, Floats
from plantwatch_agent.model.monitor import locate
from plantwatch_trainer.monitor.building import KernelChoice, fit_spectrum
from plantwatch_trainer.monitor.faults import make_faults
from plantwatch_trainer.monitor.kpca import Spectrum
from plantwatch_trainer.monitor.linear import Part, place_modes
from plantwatch_trainer.monitor.sample import Sample, thin
from plantwatch_trainer.monitor.settings import MonitorSettings
from plantwatch_trainer.monitor.terms import bends, clear_bend, shapes_of

WIDTHS = (1.0, 0.3, 0.1, 0.03)
COMPONENTS = (1, 2, 4, 8, 16, 32, 64, 96, 128, 192)
FEW_LANDMARKS, MANY_LANDMARKS = 64, 256
RATES = np.array([0.01, 0.02, 0.04])  # power is averaged over these, since one quantile is noisy
HEALTHY_ROWS, FAULTY_ROWS = 1000, 300  # in each trial; the second for each kind of fault
CLEAR_GAIN = 0.03  # in power, for a kernel to count as seeing a curve
TIE = 0.005
MOST_SENSORS = 256  # for the search among pairs of sensors


@dataclass(frozen=True)
class _Trial:
    """A fold's held-out rows, then faulty ones."""

    part: Part
    rows: Floats  # (healthy + faulty, sensors) standardised about the part's origin
    healthy: int
    weights: Floats  # (faulty,) adding up to 1
    linear: Floats  # (healthy + faulty, 2) the Mahalanobis distance, and the worst single sensor

    def caught(self, statistics: Floats, rates: Floats) -> Bools:
        """(rows, columns) -> (rates, faulty, columns)"""
        limits = np.quantile(statistics[: self.healthy], 1 - rates, axis=0)
        caught: Bools = statistics[self.healthy :] > limits[:, None] + 1e-9
        return caught

    def linear_power(self) -> float:
        return float(self.weights @ self.caught(self.linear, RATES / 2).any(axis=2).mean(axis=0))

    def power(self, spe: Floats) -> Floats:
        """Of each column of `spe`, when it shares the false alarms with the linear model."""
        caught = self.caught(spe, RATES / 2) | self.caught(self.linear, RATES / 4).any(
            axis=2, keepdims=True
        )
        power: Floats = self.weights @ caught.mean(axis=0)
        return power


def choose_kernel(
    sample: Sample, folds: list[Part], settings: MonitorSettings, known: Floats | None
) -> KernelChoice:
    """`known` holds standardised complete rows of real faults, which count for half."""
    steady = ~sample.wander.loose | sample.wander.loose.all()
    plain = KernelChoice(
        settings.kernel,
        settings.degree,
        sensors=steady | (settings.kernel == "linear"),
        whitening=0.0 if settings.kernel == "linear" else 0.5,
        width=settings.width or WIDTHS[0],
        landmarks=settings.landmarks or max(FEW_LANDMARKS, 2 * (settings.components or 0)),
    )
    if settings.kernel == "linear" and not settings.landmarks:  # enough to span every axis
        plain = replace(plain, landmarks=len(folds[0].ellipsoid.precisions))
    rng = np.random.default_rng(settings.seed)
    trials = [_make_trial(sample, part, known, rng) for part in folds[1::2]]
    if settings.width and settings.landmarks and settings.components:
        # All that is left to learn is whether the kernel sees a curve, and a smaller one can tell.
        fewer = min(plain.landmarks, max(MANY_LANDMARKS, 2 * settings.components))
        plain_power, _ = _judge(sample, trials[:1], replace(plain, landmarks=fewer), settings)
        curved = settings.kernel == "rbf" and plain_power >= trials[0].linear_power() + CLEAR_GAIN
        return replace(plain, components=settings.components, curved=curved)
    plain_power, plain = _judge(sample, trials, plain, settings)
    best_power, best = plain_power, plain
    for start in _starting_points(sample, plain, settings):
        last = 0.0
        for width in WIDTHS if settings.width is None else [settings.width]:
            power, choice = _judge(sample, trials, replace(start, width=width), settings)
            if power > best_power + TIE:
                best_power, best = power, choice
            if power < last + TIE:
                break
            last = power
    if best_power < np.mean([trial.linear_power() for trial in trials]) + CLEAR_GAIN:
        return plain
    return replace(best, curved=settings.kernel == "rbf")


def _starting_points(
    sample: Sample, plain: KernelChoice, settings: MonitorSettings
) -> list[KernelChoice]:
    if settings.kernel == "linear":
        return []
    rich = replace(plain, landmarks=settings.landmarks or max(plain.landmarks, MANY_LANDMARKS))
    # Sensors that take no part in a curve only blur it.
    bent = _bent_sensors(sample) & plain.sensors
    subsets = [plain.sensors, bent] if 1 < bent.sum() < plain.sensors.sum() else [plain.sensors]
    return [replace(rich, sensors=s, whitening=w) for s in subsets for w in (0.0, 1.0)]


def _bent_sensors(sample: Sample) -> Bools:
    """Those that depend on another in a way that jointly Gaussian signals would not."""
    rows = sample.standard[thin(sample.trusted, 2000)]
    if rows.shape[1] > MOST_SENSORS:
        return np.zeros(rows.shape[1], bool)
    shapes = shapes_of(rows, 2)  # cubes are left to formulas
    bend = bends(shapes, shapes)
    bent: Bools = np.maximum(bend, bend.T).max(axis=0) > clear_bend(len(rows))
    return bent


def _make_trial(
    sample: Sample, part: Part, known: Floats | None, rng: np.random.Generator
) -> _Trial:
    held = part.held & sample.trusted
    groups = list(make_faults(sample.standard[thin(held, FAULTY_ROWS)], rng).values())
    weights = [np.full(len(group), 1 / len(group) / len(groups)) for group in groups]
    if known is not None:
        groups.append(known)
        weights.append(np.full(len(known), 1 / len(known)))
    healthy = sample.standard[thin(held, HEALTHY_ROWS)]
    rows = np.vstack([healthy, *groups]) - part.origin
    _, deviations = locate(place_modes(part.centres - part.origin, part.ellipsoid), rows)
    pull = part.ellipsoid.pull(deviations, deviations @ part.ellipsoid.axes)
    linear = np.column_stack([np.vecdot(deviations, pull), part.ellipsoid.drops(pull).max(axis=1)])
    shares = np.concatenate(weights)
    return _Trial(part, rows, len(healthy), shares / shares.sum(), linear)


def _judge(
    sample: Sample, trials: list[_Trial], choice: KernelChoice, settings: MonitorSettings
) -> tuple[float, KernelChoice]:
    """The choice's power at its best number of components, and the choice with that number."""
    spectra = [fit_spectrum(sample, trial.part, choice, settings.seed) for trial in trials]
    counts = _component_counts(spectra, settings)
    powers = np.zeros(len(counts))
    for trial, spectrum in zip(trials, spectra, strict=True):
        powers += trial.power(spectrum.errors(trial.rows, counts)) / len(trials)
    fewest = int((powers >= powers.max() - TIE).argmax())
    return float(powers[fewest]), replace(choice, components=counts[fewest])


def _component_counts(spectra: list[Spectrum], settings: MonitorSettings) -> list[int]:
    rank = min(spectrum.rank for spectrum in spectra)
    if settings.components:
        return [settings.components]
    if settings.explained_variance:
        return [spectra[0].count_explaining(settings.explained_variance)]
    # Too few would leave the main patterns to SPE; too many would leave it only rounding.
    low, high = (min(s.count_explaining(share) for s in spectra) for share in (0.5, 0.999))
    high = max(1, min(high, rank * 3 // 4))
    low = min(low, max(1, high // 3))
    return sorted({min(max(count, low), high) for count in COMPONENTS})
