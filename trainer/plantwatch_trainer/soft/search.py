"""The searches for kernel PLS's kernel and for the LS-SVM's mixture, on fixed folds."""

from dataclasses import dataclass, replace

import numpy as np

from plantwatch_agent.model.arrays import Floats
from plantwatch_agent.model.soft import Mixture
from plantwatch_agent.model.soft_summary import SwarmScore
from plantwatch_trainer.soft.features import kernels_of
from plantwatch_trainer.soft.folds import WORTHWHILE, flattest, rms
from plantwatch_trainer.soft.settings import SoftSettings
from plantwatch_trainer.soft.swarm import fly
from plantwatch_trainer.soft.validation import Validation

# A row's mean squared length is 1, so a width of 1 is the usual γ = 1/p on z-scores.
COARSE_WIDTHS = (0.25, 1.0, 4.0, 16.0, 64.0, 256.0)
KPLS_COMPONENTS = 80
LINEAR_SHARE = 0.02  # beside an RBF, which alone would stop following outside the training range
LOG_GAMMAS = np.arange(-3.0, 9.0)
LOGIT = 5.0  # the swarm's weights are a softmax of values within ± this
EQUAL = Mixture(rbf=1 / 3, polynomial=1 / 3, linear=1 / 3)


@dataclass(frozen=True)
class Surface:
    """Kernel PLS's held-out RMSE with an RBF kernel."""

    widths: Floats  # ascending
    rmse: Floats  # (widths, components) column a is for a + 1 components


@dataclass(frozen=True)
class SwarmSearch:
    score: SwarmScore
    convergence: tuple[float, ...]  # the least RMSE so far, after each round


def search_kpls(
    validation: Validation, y: Floats, settings: SoftSettings
) -> tuple[Mixture, Surface | None]:
    """The kernel, and its width by a coarse ladder and then a finer one around the best."""
    components = settings.components or KPLS_COMPONENTS
    curves: dict[Mixture, Floats] = {}

    def error(mixture: Mixture) -> float:
        if mixture not in curves:
            curves[mixture] = rms(validation.kpls(mixture, components) - y[:, None])
        curve = curves[mixture]
        return float(curve[-1 if settings.components else flattest(curve)])

    def rbf(width: float) -> Mixture:
        return Mixture(width, rbf=1 - LINEAR_SHARE, linear=LINEAR_SHARE)

    def best_of(widths: list[float]) -> float:
        return widths[flattest(np.array([error(rbf(width)) for width in widths]))]

    simple = {"linear": Mixture(linear=1.0), "polynomial": Mixture(polynomial=1.0)}
    if settings.kernel in simple:
        return simple[settings.kernel], None
    widths = [settings.width] if settings.width else list(COARSE_WIDTHS)
    if not settings.width:
        coarse = best_of(widths)
        widths = sorted([*widths, coarse / 2, coarse * 2])
    mixture = rbf(best_of(widths))
    surface = Surface(np.array(widths), np.array([curves[rbf(width)] for width in widths]))
    if not (settings.kernel or settings.width):
        rival = min(simple.values(), key=error)
        if error(rival) < (1 - WORTHWHILE) * error(mixture):
            mixture = rival
    return mixture, surface


def search_lssvm(validation: Validation, y: Floats, settings: SoftSettings) -> SwarmSearch:
    """Fly a swarm over log γ, log width and the kernels' weights, and score its rivals."""
    widths = (settings.width,) if settings.width else COARSE_WIDTHS

    def error(mixture: Mixture, gamma: float) -> float:
        among = kernels_of(replace(EQUAL, width=mixture.width))
        return float(rms(validation.lssvm(mixture, gamma, among) - y))

    def tuned(weights: Mixture) -> tuple[float, float, float]:
        """The least error on a grid, with its log γ and log width."""
        return min(
            (error(replace(weights, width=width), 10**log_gamma), log_gamma, np.log2(width))
            for width in (widths if weights.rbf else widths[:1])
            for log_gamma in LOG_GAMMAS
        )

    def decode(position: Floats) -> tuple[Mixture, float]:
        weights = np.exp(position[2:])
        # Widths go by doublings, so that particles share sums. The error is flat at that scale.
        width = settings.width or 2.0 ** round(position[1])
        return Mixture(width, *(weights / weights.sum()).tolist()), float(10 ** position[0])

    singles = {
        "rbf": tuned(Mixture(rbf=1.0)),
        "polynomial": tuned(Mixture(polynomial=1.0)),
        "linear": tuned(Mixture(linear=1.0)),
    }
    equal = tuned(EQUAL)
    logits = np.vstack([LOGIT * (2 * np.eye(3) - 1), np.zeros(3)])
    starts = np.hstack([np.array([*singles.values(), equal])[:, 1:], logits])
    ranges = [LOG_GAMMAS[[0, -1]], np.log2([widths[0], widths[-1]]), *[(-LOGIT, LOGIT)] * 3]
    flight = fly(lambda at: error(*decode(at)), np.array(ranges).T, starts, settings.seed)
    single = min(singles, key=lambda name: singles[name][0])
    mixture, gamma = decode(flight.best)
    score = SwarmScore(mixture, gamma, flight.history[-1], equal[0], single, singles[single][0])
    return SwarmSearch(score, flight.history)
