import numpy as np
import pytest

from plantwatch_agent.core.aligner import Aligner
from plantwatch_agent.core.clock import MAX_HELD, Clock
from plantwatch_agent.core.readings import Sample

T0, YEAR = 1.7e9, 3.15e7


class Asset:
    """Each of `devices` sends one sensor, whose value is the number of the round."""

    def __init__(self, devices, period=1):
        self.aligner = Aligner(period, [0] * devices)
        self.clock = Clock(self.aligner, period)

    def send(self, device, time, number, now):
        self.clock.add(f"d{device}", Sample(time, [device], [float(number)]), now, T0 + now)

    def complete_rounds(self):
        values = self.aligner.take().values
        return values[(values == values[:, :1]).all(axis=1), 0].tolist()


@pytest.mark.parametrize("devices", [1, 2, 5])
@pytest.mark.parametrize("at", [0, 10])
@pytest.mark.parametrize("pace", [0, 1], ids=["replay", "live"])
def test_one_reading_years_ahead_is_refused_and_makes_nothing_late(devices, at, pace):
    asset = Asset(devices)
    for number in range(20):
        if number == at:
            asset.send(0, T0 + 5 * YEAR, -1, pace * number)
        for device in range(devices):
            asset.send(device, T0 + number, number, pace * number)
    assert asset.complete_rounds() == list(range(20))
    assert asset.clock.dropped == {"samples dated ahead": 1}


@pytest.mark.parametrize("devices", [1, 2, 5])
@pytest.mark.parametrize("step", [YEAR, 600, -600, -YEAR])
@pytest.mark.parametrize("pace", [0, 1], ids=["replay", "live"])
def test_a_gap_or_a_step_of_every_clock_loses_no_row(devices, step, pace):
    asset = Asset(devices)
    for number in range(100):
        for device in range(devices):
            asset.send(device, T0 + number + step * (number >= 10), number, pace * number)
    assert asset.complete_rounds() == list(range(100))


@pytest.mark.parametrize("error", [YEAR, 60, -60, -YEAR])
@pytest.mark.parametrize("wrong", [0, 2])
@pytest.mark.parametrize("since", [0, 10])
@pytest.mark.parametrize("period", [1, None])
def test_a_device_with_a_wrong_clock_keeps_being_monitored(error, wrong, since, period):
    asset = Asset(3, period)
    for number in range(40):
        for device in range(3):
            off = error * (device == wrong and number >= since)
            asset.send(device, T0 + number + off, number, number)
    rows = asset.aligner.take()
    assert np.abs(rows.values[-15:] - (rows.times[-15:, None] - T0)).max() <= 1
    assert asset.clock.offsets == {f"d{wrong}": pytest.approx(-error, abs=1)}


def test_what_a_broker_sends_again_is_not_scored_again():
    asset = Asset(1)
    for number in [*range(30), *range(10, 40)]:
        asset.send(0, T0 + number, number, 0)
    assert asset.complete_rounds() == list(range(40))


def test_arrival_time_survives_a_step_of_our_own_clock():
    aligner = Aligner(1, [0])
    clock = Clock(aligner, 1)
    for number in range(30):
        wall = T0 + number + (-500 if 10 <= number < 20 else 0)
        clock.add("topic", Sample(None, [0], [float(number)]), number, wall)
    assert aligner.take().values[:, 0].tolist() == list(range(30))


def test_samples_held_back_are_bounded_and_counted():
    asset = Asset(1)
    asset.send(0, T0, 0, 0)
    for _ in range(3 * MAX_HELD):
        asset.send(0, T0 + YEAR, 1, 0)
    assert asset.clock.dropped["samples dated ahead"] >= 2 * MAX_HELD


@pytest.mark.parametrize("columns", [[[0, 1, 2]], [[0], [1], [2]]], ids=["rows", "topics"])
def test_without_period_or_time_messages_read_together_are_all_rows(columns):
    aligner = Aligner(None, [0, 0, 0])
    clock = Clock(aligner, None)
    for number in range(400):
        for part in columns:
            clock.add("topic", Sample(None, part, [float(number)] * len(part)), 0, T0)
    assert aligner.take().values.tolist() == [[number] * 3 for number in range(400)]


@pytest.mark.parametrize("step", [-600, 600])
def test_without_a_period_a_step_of_minutes_loses_no_row(step):
    aligner = Aligner(None, [0])
    clock = Clock(aligner, None)
    for number in range(200):
        time = T0 + number + step * (10 <= number < 100)
        clock.add("topic", Sample(time, [0], [float(number)]), number, T0 + number)
    assert aligner.take().values[:, 0].tolist() == list(range(200))


@pytest.mark.parametrize("devices", [1, 3])
@pytest.mark.parametrize(
    ("gap", "age", "scored"), [(600, YEAR, True), (600, 0, False), (YEAR, 2 * YEAR, False)]
)
def test_a_lone_row_after_a_gap_is_scored_unless_it_is_far_ahead(devices, gap, age, scored):
    asset = Asset(devices)
    for number, time in enumerate([T0, T0 + 1, T0 + gap]):
        for device in range(devices):
            asset.send(device, time, number, 0)
    asset.clock.tick(2, T0 + 2 + age)
    assert asset.complete_rounds() == [0, 1, 2][: 2 + scored]


@pytest.mark.parametrize("speed", [5, 30, 200])
def test_a_device_that_returns_with_its_backlog_disturbs_no_other(speed):
    asset, sent = Asset(4), 10
    for number in range(800):
        for device in range(number >= 10, 4):
            asset.send(device, T0 + number, number, number)
        for _ in range(speed * (number >= 600)):
            if sent <= number:
                asset.send(0, T0 + sent, sent, number)
                sent += 1
    rows = asset.aligner.take()
    assert rows.values[:790, 1:].tolist() == [[number] * 3 for number in range(790)]
    assert not (rows.times - T0 - rows.values[:, 0] > 3).any()
    assert np.isfinite(rows.values[-5:]).all()


@pytest.mark.parametrize("interval", [1, 60, 86_400])
@pytest.mark.parametrize("devices", [1, 3])
def test_without_a_period_a_backlog_at_any_pace_is_all_rows_at_once(interval, devices):
    asset = Asset(devices, period=None)
    for number in range(20):
        for device in range(devices):
            asset.send(device, T0 + number * interval, number, 0)
    assert asset.complete_rounds() == list(range(20))


def live_for(asset, devices, numbers):
    for number in numbers:
        for device in range(devices):
            asset.send(device, T0 + number, number, number)
        asset.clock.tick(number, T0 + number)


@pytest.mark.parametrize("devices", [1, 3])
@pytest.mark.parametrize("count", [60, 1000, 2 * MAX_HELD])
@pytest.mark.parametrize("seconds", [0, 10])
def test_a_buffer_that_a_live_source_sends_again_is_not_scored_again(devices, count, seconds):
    asset = Asset(devices)
    live_for(asset, devices, range(100))
    for number in range(100 - count, 100):
        for device in range(devices):
            asset.send(device, T0 + number, number, 100 + seconds * (1 + (number - 100) / count))
    for number in range(100, 120):
        for device in range(devices):
            asset.send(device, T0 + number, number, max(number, 100 + seconds))
    assert asset.complete_rounds() == list(range(120))


@pytest.mark.parametrize("batch", [1, 10, 100])
def test_a_live_source_whose_clock_steps_back_loses_no_row(batch):
    asset = Asset(1)
    for number in range(1000):
        arrives = (number // batch + 1) * batch
        asset.send(0, T0 + number - 3600 * (number >= 500), number, arrives)
        asset.clock.tick(arrives, T0 + arrives)
    assert asset.complete_rounds() == list(range(1000))


def test_a_file_that_is_replayed_twice_is_scored_twice():
    asset = Asset(1)
    for now in (0, 3600):
        for number in range(200):
            asset.send(0, T0 + number, number, now + number / 1000)
        asset.clock.tick(now + 1, T0)
    assert asset.complete_rounds() == 2 * list(range(200))
