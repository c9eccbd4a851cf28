"""When the loop rests between reads, and when it must not."""

from types import SimpleNamespace

import pytest

from plantwatch_agent.service.pace import CROWD, LONGEST_REST, Pace


def drain(pace, arrivals, qos=0, window=400, round_trip=0.0):
    """A broker that gives a read up to `window` messages. Returns each read's time and arrivals."""
    now, reads = 0.0, []
    while arrivals:
        now = max(now + round_trip, arrivals[0], pace.read_at)
        batch = [time for time in arrivals[:window] if time <= now]
        arrivals = arrivals[len(batch) :]
        pace.after([SimpleNamespace(qos=qos)] * len(batch), len(batch) == 400, now)
        reads.append((now, batch))
    return reads


def longest_wait(reads):
    return max(now - batch[0] for now, batch in reads)


def paced(periods):
    pace = Pace()
    pace.follow(periods)
    return pace


STEADY = [number / 200 for number in range(2000)]


def test_a_crowd_shares_wake_ups_and_no_message_waits_past_the_bound():
    reads = drain(paced([1.0] * 200), STEADY)
    assert len(reads) < len(STEADY) / 5
    assert longest_wait(reads) <= LONGEST_REST + 1e-9


def test_a_few_assets_never_wait_however_fast_they_are():
    assert longest_wait(drain(paced([1.0] * (CROWD - 1)), STEADY)) == 0


def test_a_message_after_a_lull_never_waits():
    assert longest_wait(drain(paced([1.0] * 200), [number / 10 for number in range(50)])) == 0


def test_a_fast_asset_among_a_crowd_waits_for_a_small_part_of_its_period():
    assert longest_wait(drain(paced([1.0] * 200 + [0.02, None]), STEADY)) <= 0.002 + 1e-9


@pytest.mark.parametrize(("qos", "window"), [(0, 400), (1, 1), (1, 5), (1, 20)])
@pytest.mark.parametrize("round_trip", [0.0002, 0.004])
def test_a_backlog_is_read_at_full_speed_whatever_the_brokers_window(qos, window, round_trip):
    arrivals = STEADY[:200] + [1.0] * 5000
    free, rested = (drain(p, arrivals, qos, window, round_trip) for p in (Pace(), paced([1] * 200)))
    assert rested[-1][0] <= 1.05 * free[-1][0] + LONGEST_REST
