"""A method's last test, at full size: it settles the strength and gives the held-out errors."""

from dataclasses import dataclass, replace

import numpy as np

from plantwatch_agent.model.arrays import Floats
from plantwatch_agent.model.soft import Method, Recipe
from plantwatch_agent.model.soft_summary import MethodScore
from plantwatch_trainer.soft.folds import drifting, flattest, rms
from plantwatch_trainer.soft.pls import pls_predictions
from plantwatch_trainer.soft.search import KPLS_COMPONENTS
from plantwatch_trainer.soft.settings import SoftSettings
from plantwatch_trainer.soft.study import Study
from plantwatch_trainer.soft.validation import Validation, make_splits

PLS_COMPONENTS = 40
GAMMA_STEPS = 10.0 ** np.arange(-1.5, 1.6, 0.5)
HEDGES = np.arange(11) / 20  # up to half
HEDGE_COST = 0.04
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


def try_pls(recipe: Recipe, study: Study, components: int | None) -> Trial:
    x, y = study.checked.x, study.checked.y
    most = min(components or PLS_COMPONENTS, x.shape[1], len(y) - 1)
    predictions = [pls_predictions(x[f.train], y[f.train], x[f.test], most) for f in study.folds]
    counts = np.arange(1.0, most + 1)
    return _settle("pls", recipe, counts, np.vstack(predictions), y, bool(components))


def try_kernels(recipes: dict[Method, Recipe], study: Study, settings: SoftSettings) -> list[Trial]:
    """Try recipes that share one view. For an LS-SVM, γ is tried around the recipe's."""
    first = next(iter(recipes.values()))
    view = first.whitening, first.focus
    splits = make_splits(study.checked, study.folds, view, settings.landmarks, settings.seed)
    trials = []
    for method, recipe in recipes.items():
        validation = Validation(splits)
        if method == "kpls":
            strengths = np.arange(1.0, (settings.components or KPLS_COMPONENTS) + 1)
            predictions = validation.kpls(recipe.mixture, len(strengths))
        else:
            strengths = np.clip(recipe.strength * GAMMA_STEPS, *GAMMA_RANGE)
            predictions = np.column_stack([validation.lssvm(recipe.mixture, g) for g in strengths])
        by_hand = method == "kpls" and settings.components is not None
        trials.append(_settle(method, recipe, strengths, predictions, study.checked.y, by_hand))
    return trials


def hedged(kernel: Trial, pls: Trial, y: Floats) -> Trial:
    """Where the errors drift, mix in as much of PLS as costs next to nothing on held-out blocks.

    Those blocks lie between training rows, so they do not show how a flexible model fares once
    the plant has moved on. A linear one usually goes wrong more gently.
    """
    errors = kernel.held_out - y
    if not drifting(errors):
        return kernel
    mixes = kernel.held_out[:, None] + np.outer(pls.held_out - kernel.held_out, HEDGES)
    most = np.flatnonzero(rms(mixes - y[:, None]) <= (1 + HEDGE_COST) * rms(errors))[-1]
    components = int(pls.recipe.strength)
    recipe = replace(kernel.recipe, hedge=float(HEDGES[most]), hedge_components=components)
    return Trial(kernel.method, recipe, mixes[:, most].copy())


def _settle(
    method: Method, recipe: Recipe, strengths: Floats, predictions: Floats, y: Floats, by_hand: bool
) -> Trial:
    best = -1 if by_hand else flattest(rms(predictions - y[:, None]))
    recipe = replace(recipe, strength=float(strengths[best]), hedge=0.0)
    return Trial(method, recipe, predictions[:, best].copy())
