import random

import numpy as np
import pytest

from plantwatch_agent.core.alarms import Cause, Panel
from plantwatch_agent.core.delay import Delay
from plantwatch_agent.core.silence import Silence
from plantwatch_agent.errors import UserError
from plantwatch_agent.model.manifest import Delays, Step

DELAYS = Delays(on_rows=5, off_rows=3, deadband=0.2, sooner=(Step(2, 10), Step(4, 3)))
HOT = Cause("Too hot.", ("temp",))


def flips(index, active=False):
    return list(Delay(DELAYS, active).changes(np.array(index, float)))


def test_short_runs_raise_nothing_and_a_long_one_raises_after_the_on_delay():
    assert flips([2, 2, 2, 2, 0.9] * 3 + [2] * 9) == [19]


def test_a_clear_fault_does_not_wait_for_the_on_delay():
    assert flips([50, 0.5, 50, 50]) == [3]
    assert flips([5, 50, 5, 5, 5]) == [3]


def test_the_alarm_stands_inside_the_deadband():
    assert flips([2] * 5 + [0.9] * 10 + [0.7]) == [4, 15]


def test_unknown_rows_neither_raise_nor_clear():
    assert flips([np.nan] * 50) == []
    assert flips([2] * 5 + [np.nan] * 50) == [4]


def test_an_alarm_taken_over_outlasts_the_warm_up():
    assert flips([0.1] * 10 + [2] * 10, active=True) == []
    assert len(flips([0.1] * 40, active=True)) == 1


@pytest.mark.parametrize("seed", range(20))
def test_delays_do_not_depend_on_how_rows_are_blocked(seed):
    generator = np.random.default_rng(seed)
    index = generator.choice([0.5, 0.9, 2, 20, np.nan], 200).repeat(generator.integers(1, 5, 200))
    delay = Delay(DELAYS, bool(seed % 2))
    one_by_one = [row for row in range(len(index)) if list(delay.changes(index[row : row + 1]))]
    assert one_by_one
    assert one_by_one == flips(index, bool(seed % 2))


def story(panel):
    return [(e.event, e.alarm.state) for e in panel.take_events() if e.kind == "process"]


def test_an_alarm_that_came_and_went_waits_to_be_acknowledged():
    panel = Panel()
    panel.set_cause("process", "x", HOT, 1)
    panel.set_cause("process", "x", None, 2)
    panel.acknowledge("process", 3, "me")
    assert story(panel) == [
        ("raised", "unacknowledged"),
        ("cleared", "cleared_unacknowledged"),
        ("acked", "normal"),
    ]


def test_only_a_new_sensor_needs_acknowledging_again():
    panel = Panel()
    panel.set_cause("process", "x", Cause("ab", ("a", "b")), 1)
    panel.acknowledge("process", 2, "me")
    panel.set_cause("process", "x", Cause("a", ("a",)), 3)
    panel.set_cause("process", "x", Cause("ac", ("a", "c")), 4)
    assert story(panel)[2:] == [("updated", "acknowledged"), ("updated", "unacknowledged")]


def test_shelving_ends_by_the_monotonic_clock_and_the_alarm_comes_back():
    panel = Panel()
    panel.shelve("process", 60, 0, "me", now=100, wall=5000)
    panel.set_cause("process", "x", HOT, 1)
    panel.tick(159, 1e9)
    panel.tick(160, 2)
    assert story(panel) == [
        ("shelved", "shelved"),
        ("raised", "shelved"),
        ("unshelved", "unacknowledged"),
    ]


@pytest.mark.parametrize("seconds", [0, -1, 1e9, float("nan")])
def test_shelving_is_always_for_a_limited_time(seconds):
    with pytest.raises(UserError, match="up to 7 days"):
        Panel().shelve("process", seconds, 0, "me", 0, 0)


def test_a_wrong_clock_after_a_restart_cannot_lengthen_a_shelf():
    before, after = Panel(), Panel()
    before.shelve("process", 60, 0, "me", now=0, wall=1.7e9)
    after.restore(before.alarms, now=0, wall=0)
    after.tick(60, 0)
    assert story(after) == [("unshelved", "normal")]


@pytest.mark.parametrize("seed", range(20))
def test_whatever_happens_raises_and_clears_alternate_and_events_tell_the_state(seed):
    choose, panel = random.Random(seed).choice, Panel()
    for time in range(300):
        match choose(range(6)):
            case 0 | 1 if not panel.alarms["process"].suppressed:
                panel.set_cause("process", choose("xy"), choose([HOT, None]), time)
            case 2:
                panel.acknowledge("process", time, "me")
            case 3:
                panel.shelve("process", choose([1, 9]), time, "me", time, time)
            case 4:
                panel.suppress(choose([True, False, False]), time)
        panel.tick(time, time)
    events = [event for event in panel.take_events() if event.kind == "process"]
    active = False
    for event in events:
        assert event.event != ("raised" if active else "cleared")
        active ^= event.event in ("raised", "cleared")
        assert event.alarm.active == active
    assert events[-1].alarm == panel.alarms["process"]


def test_a_source_that_sends_in_batches_is_waited_for_but_not_for_ever():
    silence = Silence(0)
    assert not silence.is_silent(1, 1, 0)
    assert silence.is_silent(13, 1, 0)
    for now in (60, 60.1, 120, 120.1):
        silence.heard(now)
    assert not silence.is_silent(190, 1, 0)
    assert silence.is_silent(320, 1, 0)
