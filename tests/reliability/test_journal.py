"""The journal beside a plain list and dict, through restarts, failing disks and damage."""

import os
import random
import resource
import shutil
import sqlite3
from contextlib import closing, contextmanager
from itertools import count
from pathlib import Path

import pytest

from plantwatch_agent.adapters import journal as module
from plantwatch_agent.adapters.journal import Journal, Letter, Record
from plantwatch_agent.core.alarms import Alarm, Cause

ALARM = Alarm({"process": Cause("Look at Δp.", ("Δp",), {"share": 0.5})}, 1.7e9, True)
LATER = count(0, 2 * module.RETRY_SECONDS)


@contextmanager
def disk_fails_past(size):
    """Python ignores SIGXFSZ, so a write past the limit fails as on a bad disk."""
    before = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, before[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, before)


def content(journal):
    queued = {t: [journal.outbox[n] for n in queue] for t, queue in journal.queues.items()}
    letters = list(journal.outbox.values())
    assert queued == {topic: [x for x in letters if x.topic == topic] for topic, _ in letters}
    return letters, dict(journal.records), journal.subscriptions


def filled(folder):
    journal = Journal(folder)
    for seq in range(1, 40):
        journal.post(Letter("plantwatch/a/events", b'{"seq": %d}' % seq * 20))
    journal.set_record("a", Record(39, 2, {"process": ALARM}, 1.7e9))
    journal.set_subscriptions(frozenset({"plant/#"}))
    journal.close()
    return content(journal)


@pytest.mark.parametrize("seed", range(5))
def test_after_a_kill_it_holds_what_was_last_committed(tmp_path, monkeypatch, seed):
    monkeypatch.setattr(module.log, "disabled", True)  # the limit would hit pytest's capture too
    chance, journal = random.Random(seed), Journal(tmp_path)
    letters, records, filters = stored = [], {}, frozenset()
    letters, records, failures = [], {}, 0
    for step in range(300):
        match chance.choice(
            ["post"] * 4 + ["remove", "record", "filter", "commit", "fail", "kill"]
        ):
            case "post":
                letters.append(Letter(chance.choice("abc"), chance.randbytes(step * 9 + 8)))
                journal.post(letters[-1])
            case "remove" if letters:
                position = chance.randrange(len(letters))
                journal.remove(list(journal.outbox)[position])
                del letters[position]
            case "record":
                records[name := chance.choice("abc")] = Record(step, 0, {"process": ALARM})
                journal.set_record(name, records[name])
            case "filter":
                journal.set_subscriptions(filters := frozenset(chance.sample("wxyz", 2)))
            case "commit" | "fail" as what:
                with disk_fails_past(chance.randrange(40_000) if what == "fail" else 2**30):
                    journal.commit(next(LATER))
                assert what == "fail" or not journal.problem
                failures += bool(journal.problem)
                stored = stored if journal.problem else (letters[:], dict(records), filters)
            case "kill":
                journal._disconnect()
                journal = Journal(tmp_path)
                letters, records, filters = stored[0][:], dict(stored[1]), stored[2]
        assert not journal.damage
        assert content(journal) == (letters, records, filters)
    journal.close()
    assert failures


def test_a_flipped_bit_is_harmless_or_noticed(tmp_path):
    expected, chance = filled(tmp_path / "good"), random.Random(0)
    good, noticed = (tmp_path / "good" / "alarms.sqlite").read_bytes(), 0
    for position in [*range(120), *chance.sample([n for n, b in enumerate(good) if b], 150)]:
        shutil.rmtree(folder := tmp_path / "bad", ignore_errors=True)
        folder.mkdir()
        data = bytearray(good)
        data[position] ^= 1 << chance.randrange(8)
        (folder / "alarms.sqlite").write_bytes(data)
        journal = Journal(folder)
        noticed += bool(journal.damage)
        assert journal.damage or content(journal) == expected, position
        assert set(journal.outbox.values()) <= set(expected[0])
        journal.commit(0)
        journal.close()
        assert not journal.problem, position
    assert noticed > 100


def set_format(path, number):
    with closing(sqlite3.connect(path)) as db:
        db.execute(f"PRAGMA user_version = {number}")


@pytest.mark.parametrize(
    "damage",
    [
        lambda path: path.write_bytes(random.Random(0).randbytes(9000)),
        lambda path: path.write_bytes(bytes(path.stat().st_size)),
        lambda path: os.truncate(path, path.stat().st_size // 2),
        lambda path: os.truncate(path, 0),
        lambda path: set_format(path, module.FORMAT + 1),
    ],
    ids=["garbage", "zeros", "truncated", "empty", "newer"],
)
def test_a_damaged_file_is_reported_and_kept_and_no_seq_comes_twice(tmp_path, damage):
    filled(tmp_path)
    damage(tmp_path / "alarms.sqlite")
    found, journal = (tmp_path / "alarms.sqlite").read_bytes(), Journal(tmp_path)
    assert "alarms.sqlite" in journal.damage
    journal.close()
    (kept,) = tmp_path.glob("damaged-*.sqlite")
    assert kept.read_bytes() == found
    again = Journal(tmp_path)
    assert not again.damage
    assert again.record("a").seq > 39


@pytest.mark.parametrize("data", [None, b"", b"garbage" * 999])
def test_a_file_lost_or_damaged_while_in_use_is_written_again(tmp_path, data):
    filled(tmp_path)
    journal, path = Journal(tmp_path), tmp_path / "alarms.sqlite"
    journal.commit(0)
    path.unlink() if data is None else path.write_bytes(data)
    journal.post(Letter("a", b"1"))
    journal.commit(1)
    journal.close()
    assert content(Journal(tmp_path)) == content(journal)
    assert bool(journal.damage) == any(tmp_path.glob("damaged-*")) == (data is not None)


def test_a_full_outbox_drops_the_oldest_of_the_busiest_asset(tmp_path, monkeypatch):
    monkeypatch.setattr(module, "MAX_EVENTS", 4)
    journal = Journal(tmp_path)
    for number, topic in enumerate("abbbbb"):
        journal.post(Letter(topic, b"%d" % number))
    assert [letter.payload for letter in journal.outbox.values()] == [b"0", b"3", b"4", b"5"]
    assert journal.dropped == 2


def test_a_file_of_format_1_opens(tmp_path):
    """Written out, so that a change to the code cannot change what it is tested against."""
    with closing(sqlite3.connect(tmp_path / "alarms.sqlite")) as db:
        db.executescript(Path(__file__).with_name("alarms-format-1.sql").read_text("utf-8"))
    journal = Journal(tmp_path)
    assert not journal.damage
    assert journal.record("a") == Record(7, 2, {"process": ALARM}, 1.7e9)
    assert list(journal.outbox.values()) == [Letter("plantwatch/a/events", b'{"seq":7}')]
