"""What becomes of the old normal when a new one is accepted."""

import numpy as np
import pytest

from tests.refit.device import time_of
from tests.refit.plants import ramp

GRADE = np.array([2.0, 0, -1.5, 0, 0.5, 3, 0, -2])
ONE_SENSOR = 3 * np.eye(8)[2]


def exceeding(device, values):
    return (device.feed(values).monitor.index[50:] > 1).mean()


def accept(device, values):
    first = device.time
    device.feed(values)
    device.watch.accept(first, None, device.time, "me")
    assert device.refit().event == "promoted"


def test_a_second_grade_is_added_to_the_first_and_both_follow_a_drift(device, healthy):
    device.run(healthy[:1000], 1000)
    accept(device, healthy[1000:1600] + GRADE)
    assert "stays normal too" in device.versions.read().news[-1].details["message"]
    assert exceeding(device, healthy[1600:1700] + GRADE / 2) > 0.95
    device.feed(healthy[1700:1800])
    later = healthy[2000:7600] + np.outer(np.arange(5600) // 700 % 2, GRADE)
    drift = np.outer(ramp(5600, 0, 5600, 0.6), np.eye(8)[3])
    assert (device.run(later + drift, 800) > 1).mean() < 0.04
    assert not device.active("drift")
    for grade in (0, GRADE):
        assert exceeding(device, healthy[8000:8300] + grade + drift[-1]) < 0.05
        assert exceeding(device, healthy[8300:8400] + grade - drift[-1]) > 0.95


@pytest.mark.parametrize("change", [GRADE, ONE_SENSOR], ids=["grade", "one sensor"])
def test_a_period_that_is_accepted_after_it_has_ended_is_learned(device, healthy, change):
    healthy[500:1100] += change
    device.feed(healthy[:2000])
    device.watch.accept(time_of(500), time_of(1099), device.time, "me")
    device.refit()
    assert exceeding(device, healthy[2000:2500] + change) < 0.05
    assert exceeding(device, healthy[2500:3000]) < 0.05


def test_one_sensor_s_old_reading_is_a_fault_until_the_plant_is_seen_to_alternate(device, healthy):
    device.feed(healthy[:500])
    for first, change, other in ((500, ONE_SENSOR, 0), (1500, 0, ONE_SENSOR)):
        accept(device, healthy[first : first + 600] + change)
        assert exceeding(device, healthy[first + 600 : first + 700] + other) > 0.95
    accept(device, healthy[2500:3100] + ONE_SENSOR)
    assert exceeding(device, healthy[3100:3500] + ONE_SENSOR) < 0.05
    assert exceeding(device, healthy[3500:3900]) < 0.05
