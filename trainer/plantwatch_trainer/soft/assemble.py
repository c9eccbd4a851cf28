"""Fits a recipe on all its samples, and puts the result in the form that the agent runs."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from plantwatch_agent.core.lab import COVERAGE
from plantwatch_agent.model.arrays import Floats
from plantwatch_agent.model.kernels import squared_lengths
from plantwatch_agent.model.soft import Fallback, Method, Recipe, SoftSensor, Term, prediction
from plantwatch_agent.model.soft_summary import Influence
from plantwatch_trainer.soft.features import kernels_of, pick_landmarks, sum_features, trusted_range
from plantwatch_trainer.soft.folds import drifting, rms
from plantwatch_trainer.soft.pls import fit_pls
from plantwatch_trainer.soft.samples import Samples, reach_of
from plantwatch_trainer.soft.settings import SoftSettings
from plantwatch_trainer.soft.view import View, fit_view

# The same blocks choose a model and judge it. On simulated plants with n lab values, new errors
# were about 1 + FLATTERY / n times the held-out ones.
FLATTERY = 9.0
SPELLS = 5
LEAST_SPELL = 20  # lab values
LINEAR_LANDMARKS = 64  # a linear model has them only to tell when a row is outside
MOST_OPTIMISM = 1000.0
PROBE_ROWS = 2000
MOST_INFLUENCES = 8


class Solution(NamedTuple):
    view: View
    coefficients: Floats  # (inputs,) of the centred inputs
    intercept: float
    landmarks: Floats
    terms: tuple[Term, ...]


def fit_inputs(
    target: str, method: Method, recipe: Recipe, samples: Samples, settings: SoftSettings
) -> SoftSensor:
    """A sensor whose taps are the samples' inputs, for `finish` to complete."""
    solve = _solve_pls if method == "pls" else _solve_kernels
    view, coefficients, intercept, landmarks, terms = solve(method, recipe, samples, settings)
    fallback = None
    if hedge := recipe.hedge:
        pls = fit_pls(samples.x, samples.y, recipe.hedge_components)
        fallback = Fallback(pls.coefficients, float(samples.y.mean()))
        coefficients = (1 - hedge) * coefficients + hedge * pls.coefficients
        intercept = (1 - hedge) * intercept + hedge * fallback.intercept
        terms = tuple(Term(term.kernel, (1 - hedge) * term.weights) for term in terms)
    u = view(samples.x)
    low, high = trusted_range(u)
    return SoftSensor(
        target=target,
        method=method,
        recipe=recipe,
        reach=reach_of(recipe.windows),
        columns=recipe.windows[:, 0],
        lags=recipe.windows[:, 1],
        centre=view.centre,
        coefficients=coefficients,
        intercept=intercept,
        projection=view.projection,
        low=low,
        high=high,
        landmarks=landmarks,
        terms=terms,
        leeway=np.zeros((2, len(coefficients))),
        far=far_from(u, landmarks, share=0.99),
        half_width=0.0,
        spread=float(samples.y.std()),
        optimism=1.0,
        learnt=(0.0, 0.0),
        fallback=fallback,
    )


def finish(draft: SoftSensor, checked: Samples, held_out: Floats, present: Samples) -> SoftSensor:
    """Set the interval from the `checked` samples' held-out predictions, and unfold the windows.

    `present` holds every sensor's own value, whose range is wider than that of its means.
    """
    errors = held_out - checked.y

    # A window becomes one tap for each of its rows, with an equal share of its weights.
    windows = draft.recipe.windows
    source = np.repeat(np.arange(len(windows)), windows[:, 2])
    columns, first, span = windows[source].T
    within = np.arange(len(source)) - np.searchsorted(source, source)
    low, high = present.x.min(axis=0), present.x.max(axis=0)
    margin = (high - low) * (0.1 + 8 / len(present))  # few samples understate the range
    fallback = draft.fallback
    return replace(
        draft,
        fallback=fallback and replace(fallback, coefficients=fallback.coefficients[source] / span),
        columns=columns.copy(),
        lags=first + within,
        centre=draft.centre[source],
        coefficients=draft.coefficients[source] / span,
        projection=draft.projection[source] / span[:, None],
        leeway=np.array([low - margin, high + margin])[:, columns] - draft.centre[source],
        half_width=max(half_width_of(errors) * (1 + FLATTERY / len(errors)), 1e-9 * draft.spread),
        drift=drift_of(errors),
        optimism=optimism_of(errors, predict_inputs(draft, checked.x) - checked.y),
    )


def influences(draft: SoftSensor, samples: Samples, names: tuple[str, ...]) -> list[Influence]:
    """The sensors that move the prediction most, by its slope times their usual variation."""
    centred = samples.thinned(200).x - draft.centre
    u = centred @ draft.projection
    step = 1e-3
    slopes = [
        (prediction(draft, centred, u + nudge) - prediction(draft, centred, u - nudge)) / (2 * step)
        for nudge in step * np.eye(u.shape[1])
    ]
    gradients = np.array(slopes).T @ draft.projection.T + draft.coefficients
    effects = rms(gradients) * samples.x.std(axis=0)
    totals = np.bincount(draft.columns, effects)
    shares = totals / (totals.sum() or 1.0)
    strongest = np.argsort(-shares, kind="stable")[:MOST_INFLUENCES]
    windows = draft.recipe.windows
    middles = windows[:, 1] + (windows[:, 2] - 1) // 2
    return [
        Influence(
            names[i], float(shares[i]), int(middles[(effects * (draft.columns == i)).argmax()])
        )
        for i in strongest
        if shares[i] > 0.1 * shares.max()
    ]


def half_width_of(errors: Floats) -> float:
    """What a new error like these (n,) stays within, with a chance of at least COVERAGE."""
    rank = min(len(errors), int(np.ceil(COVERAGE * (len(errors) + 1))))
    return float(np.sort(np.abs(errors))[rank - 1])


def drift_of(errors: Floats) -> float:
    """How many times wider an interval the time to come needs than these errors (n,) do.

    Errors that drift come in spells. What follows training is then one more spell, rather than
    more draws from the pool. So allow for the worst so far, and for its level to move on a little.
    """
    if not drifting(errors):
        return 1.0
    spells = np.array_split(errors, np.clip(len(errors) // LEAST_SPELL, 1, SPELLS))
    worst = max(np.quantile(np.abs(spell), COVERAGE) for spell in spells)
    onward = np.std([spell.mean() for spell in spells]) / 2
    return max(float(worst + onward) / (half_width_of(errors) or np.inf), 1.0)


def optimism_of(held_out: Floats, fitted: Floats) -> float:
    """Compares errors by their differences, because lab feedback removes their slow part."""
    honest, flattered = float(rms(np.diff(held_out))), float(rms(np.diff(fitted)))
    return min(honest / flattered, MOST_OPTIMISM) if honest > flattered > 0 else 1.0


def predict_inputs(draft: SoftSensor, x: Floats) -> Floats:
    """The agent's predictions (n,) from taps x (n, taps) that have been read already."""
    centred = x - draft.centre
    return np.asarray(prediction(draft, centred, centred @ draft.projection))


def _solve_pls(_: Method, recipe: Recipe, samples: Samples, settings: SoftSettings) -> Solution:
    pls = fit_pls(samples.x, samples.y, int(recipe.strength))
    spread = rms((samples.x - pls.centre) @ pls.rotations) * np.sqrt(recipe.strength)
    view = View(pls.centre, pls.rotations / np.where(spread > 0, spread, 1))
    landmarks = pick_landmarks(view(samples.x), LINEAR_LANDMARKS, settings.seed)
    return Solution(view, pls.coefficients, float(samples.y.mean()), landmarks, ())


def _solve_kernels(
    method: Method, recipe: Recipe, samples: Samples, settings: SoftSettings
) -> Solution:
    view = fit_view(samples.x, samples.y, recipe.whitening, recipe.focus)
    u = view(samples.x)
    landmarks = pick_landmarks(u, settings.landmarks, settings.seed)
    sums = sum_features(kernels_of(recipe.mixture), landmarks, u, samples.y)
    if method == "kpls":
        coefficients = sums.kpls(recipe.mixture, int(recipe.strength))[:, -1]
    else:
        coefficients = sums.lssvm(recipe.mixture, recipe.strength)
    terms, slopes = sums.basis.unfold(coefficients)
    intercept = float(sums.level - sums.mean @ coefficients)
    return Solution(view, view.projection @ slopes, intercept, landmarks, terms)


def far_from(u: Floats, landmarks: Floats, share: float) -> float:
    """Twice the squared distance from the landmarks within which `share` of u's rows lie."""
    u = u[:: 1 + len(u) // PROBE_ROWS]
    distances = squared_lengths(u)[:, None] + squared_lengths(landmarks) - 2 * u @ landmarks.T
    # A landmark is no distance from itself, which says nothing of new rows.
    nearest = np.where(distances > 1e-9, distances, np.inf).min(axis=1)
    nearest = nearest[np.isfinite(nearest)]
    return max(2 * float(np.quantile(nearest, share)) if len(nearest) else 0.0, 0.5)
