import math

import numpy as np
import pytest

from plantwatch_agent.core.aligner import Aligner
from plantwatch_agent.core.readings import BAD

NAN = math.nan


def feed(aligner, *samples):
    """Samples are (time, {column: value}). Returns the rows that they closed."""
    for time, readings in samples:
        aligner.former.add(time, list(readings), list(readings.values()), time)
    return aligner.take()


def whole(time, width=3):
    return time, dict.fromkeys(range(width), float(time))


def test_a_row_is_scored_as_soon_as_every_sensor_has_reported():
    aligner = Aligner(10, [0, 0, 0])
    assert feed(aligner, (0, {0: 1.0}), (3, {2: 3.0})) is None
    rows = feed(aligner, (6, {1: 2.0}))
    assert rows.values.tolist() == [[1, 2, 3]]
    assert rows.times.tolist() == [6]


def test_an_incomplete_row_closes_by_the_monotonic_clock():
    aligner = Aligner(10, [0, 0, 0])
    aligner.former.add(5000, [0, 1], [1.0, 2.0], now=70)
    aligner.former.tick(79.9)
    assert aligner.take() is None
    aligner.former.tick(80)
    np.testing.assert_equal(aligner.take().values, [[1, 2, NAN]])
    assert aligner.former.deadline == math.inf


def test_a_chatty_sensor_does_not_complete_a_row():
    aligner = Aligner(10, [0, 0, 0])
    assert feed(aligner, *((tenth / 10, {0: 1.0}) for tenth in range(95))) is None
    assert feed(aligner, (9.6, {1: 2.0, 2: 3.0})).values.tolist() == [[1, 2, 3]]


def test_jitter_loses_no_row_and_makes_no_gap():
    times = np.arange(2000) + np.random.default_rng(0).uniform(-0.35, 0.35, 2000)
    rows = feed(Aligner(1, [0, 0, 0]), *map(whole, times.tolist()))
    assert rows.times.tolist() == times.tolist()
    assert rows.starts.nonzero()[0].tolist() == [0]


def test_a_faster_source_gives_rows_at_the_period_and_counts_the_rest():
    aligner = Aligner(1, [0, 0, 0])
    rows = feed(aligner, *(whole(tenth / 10) for tenth in range(1000)))
    assert 100 <= len(rows.times) <= 102
    assert (rows.values[:, 0] == rows.times).all()
    assert aligner.former.dropped["readings replaced within a period"] > 2600


def test_repeated_and_late_readings_change_no_row():
    clean = [(t, {c: t + c / 10}) for t in range(20) for c in range(3)]
    noisy = [s for i, one in enumerate(clean) for s in (one, one, clean[max(i - 7, 0)])]
    aligner = Aligner(1, [0, 0, 0])
    np.testing.assert_equal(feed(aligner, *noisy), feed(Aligner(1, [0, 0, 0]), *clean))
    assert aligner.former.dropped["repeated or late readings"] == 2 * len(clean)


def test_a_row_after_a_gap_starts_a_new_stretch():
    rows = feed(Aligner(1, [0, 0, 0]), *map(whole, [0, 1, 3, 4, 9, 10]))
    assert rows.starts.tolist() == [True, False, False, False, True, False]


def test_a_sensor_is_held_for_its_hold_then_unknown_until_it_returns():
    samples = [whole(0), *((t, {0: 0.0, 1: 0.0}) for t in range(1, 6)), whole(6)]
    rows = feed(Aligner(1, [0, 0, 2.5]), *samples)
    np.testing.assert_equal(rows.values[:, 2], [0, 0, 0, NAN, NAN, NAN, 6])


def test_a_bad_reading_ends_a_hold():
    samples = [whole(0), (1, {0: 0.0, 1: 0.0, 2: BAD}), (2, {0: 0.0, 1: 0.0}), whole(3)]
    np.testing.assert_equal(feed(Aligner(1, [0, 0, 99]), *samples).values[:, 2], [0, NAN, NAN, 3])


@pytest.mark.parametrize("fixed", [False, True])
def test_a_sensor_slower_than_in_training_is_held_unless_the_user_set_its_hold(fixed):
    samples = [whole(t) if t % 5 == 0 else (t, {0: 0.0, 1: 0.0}) for t in range(31)]
    rows = feed(Aligner(1, [0, 0, 0], [fixed] * 3), *samples)
    assert np.isnan(rows.values[10:, 2]).any() == fixed


def test_rows_go_on_through_silence_where_sensors_send_on_change():
    aligner = Aligner(1, [math.inf] * 3)
    rows = feed(aligner, whole(0), (4, {1: 9.0}))
    assert rows.times.tolist() == [0, 1, 2, 3]
    aligner.former.tick(7.0)
    assert aligner.take().values.tolist() == [[0, 9, 0]] * 3
    aligner.former.tick(1e6)
    assert len(aligner.take().times) <= 3600


def test_without_a_period_the_next_round_closes_an_incomplete_row():
    samples = [(t + c / 100, {c: float(t)}) for t in range(3) for c in (0, 1)]
    np.testing.assert_equal(
        feed(Aligner(None, [0, 0, 0]), *samples).values, [[0, 0, NAN], [1, 1, NAN]]
    )


@pytest.mark.parametrize("seed", range(90))
def test_a_file_in_any_blocks_aligns_as_its_readings_do_one_by_one(seed):
    random = np.random.default_rng(seed)
    steps = [[1], [1, 1, 1, 7], [0.7, 1, 1.3], [0.1, 0.4, 1, 2, 30], [0.3, 0.6, 1.4]][seed % 5]
    times = random.choice(steps, 200).cumsum().astype(float)
    values = random.standard_normal((200, 5))
    values[random.random(values.shape) < [0, 0.02, 0.6][seed % 3]] = NAN
    values[random.random(values.shape) < 0.01] = BAD
    hold = random.choice([0, 0, 5], 5).tolist()

    live, expected = Aligner(1, hold), []
    for time, row in zip(times.tolist(), values.tolist(), strict=True):
        expected.append(feed(live, (time, {c: v for c, v in enumerate(row) if v == v})))
    offline, found = Aligner(1, hold), []
    for part in np.split(np.arange(200), np.unique(random.integers(1, 200, 8))):
        offline.former.add_block(times[part], values[part])
        found.append(offline.take())

    def joined(blocks):
        return [np.concatenate(arrays) for arrays in zip(*filter(None, blocks), strict=True)]

    np.testing.assert_equal(joined(found), joined(expected))
    assert (np.diff(joined(found)[0]) > 0).all()


@pytest.mark.parametrize("spread", [0.2, 0.5, 0.7])
def test_uneven_intervals_lose_no_row_live_or_in_a_file(spread):
    times = np.random.default_rng(0).uniform(1 - spread, 1 + spread, 1000).cumsum()
    assert feed(Aligner(1, [0, 0, 0]), *map(whole, times.tolist())).times.tolist() == times.tolist()
    offline = Aligner(1, [0, 0, 0])
    offline.former.add_block(times, np.ones((1000, 3)))
    assert offline.take().times.tolist() == times.tolist()


def test_a_message_sent_twice_in_a_moment_makes_one_row():
    rows = feed(Aligner(1, [0, 0, 0]), *(whole(t + echo) for t in range(50) for echo in (0, 0.01)))
    assert rows.times.tolist() == list(range(50))


@pytest.mark.parametrize("rate", [2, 10, 50])
def test_a_chatty_sensor_splits_no_round_of_the_others(rate):
    late = np.random.default_rng(0).uniform(-0.15, 0.15, 300)
    samples = [(k + late[k] + c / 500, {c: float(k)}) for k in range(300) for c in range(1, 6)]
    samples += [(k / rate + 0.003, {0: 0.0}) for k in range(300 * rate)]
    rows = feed(Aligner(1, [0] * 6), *sorted(samples, key=lambda sample: sample[0]))
    assert rows.values.tolist() == [[0, *[k] * 5] for k in range(300)]


def test_without_a_period_a_round_need_not_come_in_order_of_time():
    samples = [(t - c / 100, {c: float(t)}) for t in range(20) for c in range(3)]
    rows = feed(Aligner(None, [0, 0, 0]), *samples)
    assert rows.values.tolist() == [[t] * 3 for t in range(20)]
