"""A quick refit for a schedule, which keeps the choices that the first fit searched for."""

from plantwatch_agent.model.arrays import Floats
from plantwatch_agent.model.soft import SoftSensor
from plantwatch_trainer.history import History
from plantwatch_trainer.soft.fit import SoftFit, conclude, kernel_trials, prepare
from plantwatch_trainer.soft.samples import Fill, labelled
from plantwatch_trainer.soft.settings import SoftSettings
from plantwatch_trainer.soft.trial import try_pls


def refit_soft_sensor(
    previous: SoftSensor, history: History, y: Floats, settings: SoftSettings, fill: Fill
) -> SoftFit:
    """Fit `previous`'s inputs, method and kernels to y (rows,), NaN where there is no lab value.

    Scaling, view, landmarks, the components or γ, and the interval are all found anew.
    """
    recipe = previous.recipe
    present, left_out = labelled(history, previous.target, y, fill)
    study = prepare(history, present, left_out, recipe.windows, fill)
    if previous.method == "pls":
        trials = [try_pls(recipe, study.checked, study.folds, settings.components)]
    else:
        trials = kernel_trials({previous.method: recipe}, study, settings)
    return conclude(history, previous.target, study, trials, settings)
