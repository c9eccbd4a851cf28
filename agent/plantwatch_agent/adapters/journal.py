"""Alarm state and the outbox of events, in one SQLite file (format 1).

Memory is the working copy, and `commit` makes the disk agree with it in one transaction. So a disk
that fails costs durability and nothing else, and everything is written again once it recovers.
"""

import logging
import sqlite3
import time
from contextlib import closing
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

import msgspec

from plantwatch_agent.core.alarms import Alarm, Kind

log = logging.getLogger(__name__)

FORMAT = 1
MAX_EVENTS = 20_000  # months of alarms at the most that an operator can take
RETRY_SECONDS = 10.0

_SCHEMA = f"""
BEGIN;
CREATE TABLE IF NOT EXISTS assets (name TEXT PRIMARY KEY, record BLOB NOT NULL);
CREATE TABLE IF NOT EXISTS outbox (id INTEGER PRIMARY KEY, topic TEXT NOT NULL, payload BLOB NOT NULL);
CREATE TABLE IF NOT EXISTS subscriptions (filter TEXT PRIMARY KEY);
PRAGMA user_version = {FORMAT};
DELETE FROM outbox;
"""


@dataclass(frozen=True)
class Record:
    """What an asset keeps across restarts."""

    seq: int = 0  # of its latest event
    announced: int = 0
    alarms: dict[Kind, Alarm] = field(default_factory=dict)


class Letter(NamedTuple):
    topic: str
    payload: bytes


class Journal:
    def __init__(self, state_dir: Path) -> None:
        self.outbox: dict[int, Letter] = {}  # oldest first
        self.subscriptions: frozenset[str] = frozenset()  # what the broker's session holds
        self.dropped = 0
        self.damage: str | None = None  # what was wrong with the file found at the start
        self.problem: str | None = None  # why it cannot be written now
        self._path = state_dir / "alarms.sqlite"
        self._records: dict[str, Record] = {}
        self._blank = Record()
        self._db: sqlite3.Connection | None = None
        self._retry_at = 0.0
        self._in_the_way = False  # the file is unreadable, and is to be moved before we write
        self._changed_assets: set[str] = set()
        self._changed_letters: set[int] = set()
        self._changed_subscriptions = False
        self._read()
        self._next_id = max(self.outbox, default=0) + 1

    def record(self, asset: str) -> Record:
        return self._records.get(asset, self._blank)

    def set_record(self, asset: str, record: Record) -> None:
        self._records[asset] = record
        self._changed_assets.add(asset)

    def set_subscriptions(self, filters: frozenset[str]) -> None:
        self._changed_subscriptions |= filters != self.subscriptions
        self.subscriptions = filters

    def post(self, letter: Letter) -> None:
        if len(self.outbox) >= MAX_EVENTS:
            self.remove(next(iter(self.outbox)))
            self.dropped += 1
        self.outbox[self._next_id] = letter
        self._changed_letters.add(self._next_id)
        self._next_id += 1

    def remove(self, number: int) -> None:
        self.outbox.pop(number, None)
        self._changed_letters.add(number)

    def commit(self, now: float) -> None:
        """Put every change on the disk, or set `problem`. `now` is monotonic."""
        changed = self._changed_assets or self._changed_letters or self._changed_subscriptions
        if self._db and not changed:
            return
        try:
            if self._db or now >= self._retry_at:
                self._write(self._db or self._open())
                self.problem = None
        except (sqlite3.Error, OSError) as error:
            if not self.problem:
                log.error("Cannot write %s: %s. Monitoring goes on.", self._path, error)
            self.problem = f"alarm state is in memory only: {self._path}: {error}"
            self._in_the_way |= type(error) is sqlite3.DatabaseError  # its class for corruption
            self._retry_at = now + RETRY_SECONDS
            self.close()
        self._changed_assets.clear()
        self._changed_letters.clear()
        self._changed_subscriptions = False

    def close(self) -> None:
        if self._db:
            self._db.close()
        self._db = None

    def _read(self) -> None:
        try:
            if self._path.exists():
                with closing(sqlite3.connect(self._path)) as db:
                    self._load(db)
        except (sqlite3.Error, OSError, ValueError, TypeError, msgspec.MsgspecError) as error:
            self.damage = (
                f"{self._path} could not be read ({error}), and is kept under another name"
            )
            log.error("%s", self.damage)
            self._in_the_way = True
            # The last `seq` is lost. Counting on from the time in milliseconds cannot repeat one.
            self._records, self._blank = {}, Record(seq=time.time_ns() // 1_000_000)

    def _load(self, db: sqlite3.Connection) -> None:
        (found,) = db.execute("PRAGMA user_version").fetchone()
        if found != FORMAT:
            raise ValueError(f"it has format {found}, and this plantwatch reads format {FORMAT}")
        for number, topic, payload in db.execute("SELECT * FROM outbox ORDER BY id"):
            msgspec.json.decode(payload)
            self.outbox[number] = Letter(topic, payload)
        for name, record in db.execute("SELECT * FROM assets"):
            self._records[name] = msgspec.json.decode(record, type=Record)
        self.subscriptions = frozenset(row[0] for row in db.execute("SELECT * FROM subscriptions"))
        if db.execute("PRAGMA quick_check").fetchone() != ("ok",):
            raise ValueError("it fails SQLite's check")

    def _open(self) -> sqlite3.Connection:
        """Open the file, in a transaction that replaces its content with what is in memory."""
        self._path.parent.mkdir(parents=True, exist_ok=True)
        if self._in_the_way:
            for part in self._path.parent.glob(f"{self._path.name}*"):
                part.rename(part.with_name(f"damaged-{time.time_ns() // 10**9}-{part.name}"))
            self._in_the_way = False
        self._db = sqlite3.connect(self._path, timeout=1)
        # A journal that stays allocated lets commits go on when the disk has filled up.
        self._db.executescript(f"PRAGMA journal_mode=PERSIST; PRAGMA synchronous=FULL; {_SCHEMA}")
        self._changed_assets, self._changed_letters = set(self._records), set(self.outbox)
        self._changed_subscriptions = True
        return self._db

    def _write(self, db: sqlite3.Connection) -> None:
        with db:
            for name in self._changed_assets:
                record = msgspec.json.encode(self._records[name])
                db.execute("REPLACE INTO assets VALUES (?, ?)", (name, record))
            for number in self._changed_letters:
                if letter := self.outbox.get(number):
                    db.execute("INSERT INTO outbox VALUES (?, ?, ?)", (number, *letter))
                else:
                    db.execute("DELETE FROM outbox WHERE id = ?", (number,))
            if self._changed_subscriptions:
                db.execute("DELETE FROM subscriptions")
                db.executemany("INSERT INTO subscriptions VALUES (?)", zip(self.subscriptions))
