"""The gate, given candidates whose worth is known."""

from dataclasses import replace

import numpy as np
import pytest

from plantwatch_agent.core.aligner import Rows
from plantwatch_agent.model.monitor import Limits
from plantwatch_trainer.refit.gate import Exam, FaultRows, judge, no_keener, power
from plantwatch_trainer.refit.memory import load_memory
from tests.refit.device import trained

DRIFT, FAULT = 0.25 * np.eye(8)[2], 0.3 * np.eye(8)[5]


def as_rows(values):
    return Rows(np.arange(len(values), dtype=float), values, np.arange(len(values)) == 0)


def with_limits(model, factor):
    limits = Limits(*(factor * limit for limit in vars(model.monitor.limits).values()))
    return replace(model, monitor=replace(model.monitor, limits=limits))


@pytest.fixture
def exam(model, healthy):
    """The plant has drifted, and once had a fault."""
    newest, coming, older, faulty = map(as_rows, np.split(healthy[:4000] + DRIFT, 4))
    fault = FaultRows(faulty._replace(values=faulty.values + FAULT), 0.6)
    return Exam(0.01, newest, coming, older, [fault], power(model.monitor, as_rows(healthy)))


def test_only_a_better_candidate_is_promoted(model, healthy, exam):
    current = trained(healthy[4000:6000] + DRIFT)
    assert judge(exam, model, current).promote
    for candidate, reason in (
        (current, "does as well"),
        (model, "exceedances would rise"),
        (with_limits(current, 30), "made-up faults"),
    ):
        verdict = judge(exam, current, candidate)
        assert not verdict.promote
        assert reason in verdict.reason


def test_a_candidate_that_has_learned_a_remembered_fault_is_refused(model, healthy, exam):
    faulty = (np.arange(2000) // 100 % 2)[:, None]
    candidate = trained(healthy[4000:6000] + DRIFT + faulty * FAULT)
    assert judge(replace(exam, faults=[]), model, candidate).promote
    assert "remembered fault" in judge(exam, model, candidate).reason


def test_a_candidate_is_made_no_keener_than_asked(model, healthy):
    rows = as_rows(healthy[:2000])
    usual = power(model.monitor, rows)
    keen = with_limits(model, 0.8)
    assert power(keen.monitor, rows) > usual + 0.01
    assert power(no_keener(keen, rows, usual).monitor, rows) == pytest.approx(usual, abs=0.005)
    assert no_keener(model, rows, 1.0).monitor.limits.spe == model.monitor.limits.spe


def test_an_alarm_that_has_ended_is_remembered_once(device, healthy):
    healthy[200:400] += 3 * FAULT
    device.run(healthy[:3000], 1000, window=1000)
    memory = load_memory(device.versions, device.versions.read().digest, ())
    assert len(memory.notes.faults) == 1
    np.testing.assert_array_equal(memory.faulty.values, healthy[memory.faulty.numbers])
    assert set(memory.faulty.numbers) <= set(range(200, 400))
    assert not np.isin(memory.healthy.numbers, range(170, 400)).any()
