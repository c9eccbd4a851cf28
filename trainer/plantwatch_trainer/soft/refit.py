"""A quick refit, which keeps the choices that the first fit searched for.

A schedule should go through gate.py, which makes this refit only when it proves better.
"""

from plantwatch_agent.model.arrays import Floats
from plantwatch_agent.model.soft import SoftSensor
from plantwatch_trainer.history import History
from plantwatch_trainer.soft.fit import SoftFit, conclude
from plantwatch_trainer.soft.samples import Fill, labelled
from plantwatch_trainer.soft.settings import SoftSettings
from plantwatch_trainer.soft.study import Study, prepare
from plantwatch_trainer.soft.trial import try_kernels, try_pls


def refit_soft_sensor(
    previous: SoftSensor, history: History, y: Floats, settings: SoftSettings, fill: Fill
) -> SoftFit:
    """Fit `previous`'s inputs, method and kernels to y (rows,), NaN where there is no lab value.

    Scaling, view, landmarks, the components or γ, and the interval are all found anew.
    """
    present, left_out = labelled(history, previous.target, y, fill)
    study = prepare(history, present, left_out, previous.recipe.windows, fill)
    return refit_study(previous, history, study, settings)


def refit_study(
    previous: SoftSensor, history: History, study: Study, settings: SoftSettings
) -> SoftFit:
    """The same, on samples that have been read already."""
    trials = []
    if previous.method == "pls" or previous.recipe.hedge:
        trials.append(try_pls(previous.recipe, study, settings.components))
    if previous.method != "pls":
        trials += try_kernels({previous.method: previous.recipe}, study, settings)
    return conclude(history, previous.target, study, trials, settings)
