"""A quick refit, which keeps the choices that the first fit searched for.

gate.py makes this refit only when it proves better.
"""

from plantwatch_agent.model.soft import SoftSensor
from plantwatch_trainer.history import History
from plantwatch_trainer.soft.fit import SoftFit, conclude
from plantwatch_trainer.soft.settings import SoftSettings
from plantwatch_trainer.soft.study import Study
from plantwatch_trainer.soft.trial import try_kernels, try_pls


def refit_study(
    previous: SoftSensor, history: History, study: Study, settings: SoftSettings
) -> SoftFit:
    """Fit `previous`'s inputs, method and kernels to the study's samples.

    Scaling, view, landmarks, the components or γ, and the interval are all found anew.
    """
    trials = []
    if previous.method == "pls" or previous.recipe.hedge:
        trials.append(try_pls(previous.recipe, study, settings.components))
    if previous.method != "pls":
        trials += try_kernels({previous.method: previous.recipe}, study, settings)
    return conclude(history, previous.target, study, trials, settings)
