"""A method's last test, at full size: it settles the strength and gives the held-out errors."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from plantwatch_agent.model.arrays import Floats
from plantwatch_agent.model.soft import Method, Recipe
from plantwatch_agent.model.soft_summary import MethodScore
from plantwatch_trainer.soft.folds import Fold, flattest, rms
from plantwatch_trainer.soft.pls import pls_predictions
from plantwatch_trainer.soft.samples import Samples
from plantwatch_trainer.soft.search import KPLS_COMPONENTS
from plantwatch_trainer.soft.validation import Split, Validation

PLS_COMPONENTS = 40
GAMMA_STEPS = 10.0 ** np.arange(-1.5, 1.6, 0.5)
GAMMA_RANGE = (1e-4, 1e9)


@dataclass(frozen=True)
class Trial:
    method: Method
    recipe: Recipe
    held_out: Floats  # (samples,) each predicted by a fit that never saw its block

    def score(self, y: Floats) -> MethodScore:
        rmse = float(rms(self.held_out - y))
        return MethodScore(self.method, rmse, float(1 - rmse**2 / (y.var() or 1.0)), self._words())

    def _words(self) -> str:
        mixture, strength = self.recipe.mixture, self.recipe.strength
        components = f"{strength:g} component{'s' * (strength != 1)}"
        if self.method == "pls":
            return components
        if self.method == "lssvm":
            return (
                f"γ {strength:.3g}; weights: RBF (width {mixture.width:g}) {mixture.rbf:.2f}, "
                f"polynomial {mixture.polynomial:.2f}, linear {mixture.linear:.2f}"
            )
        if mixture.rbf:
            return f"{components}, RBF kernel of width {mixture.width:g}"
        return f"{components}, {'polynomial' if mixture.polynomial else 'linear'} kernel"


def try_pls(
    recipe: Recipe, samples: Samples, folds: Sequence[Fold], components: int | None
) -> Trial:
    most = min(components or PLS_COMPONENTS, samples.x.shape[1], len(samples) - 1)
    predictions = [
        pls_predictions(samples.x[fold.train], samples.y[fold.train], samples.x[fold.test], most)
        for fold in folds
    ]
    counts = np.arange(1.0, most + 1)
    return _settle("pls", recipe, counts, np.vstack(predictions), samples.y, bool(components))


def try_kernels(
    method: Method, recipe: Recipe, splits: Sequence[Split], y: Floats, components: int | None
) -> Trial:
    """For an LS-SVM, γ is tried around the recipe's."""
    validation = Validation(splits)
    if method == "kpls":
        counts = np.arange(1.0, (components or KPLS_COMPONENTS) + 1)
        predictions = validation.kpls(recipe.mixture, len(counts))
        return _settle(method, recipe, counts, predictions, y, bool(components))
    gammas = np.clip(recipe.strength * GAMMA_STEPS, *GAMMA_RANGE)
    predictions = np.column_stack([validation.lssvm(recipe.mixture, gamma) for gamma in gammas])
    return _settle(method, recipe, gammas, predictions, y, by_hand=False)


def _settle(
    method: Method, recipe: Recipe, strengths: Floats, predictions: Floats, y: Floats, by_hand: bool
) -> Trial:
    best = -1 if by_hand else flattest(rms(predictions - y[:, None]))
    recipe = replace(recipe, strength=float(strengths[best]))
    return Trial(method, recipe, predictions[:, best].copy())
