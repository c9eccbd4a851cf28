"""Quality columns: which they are, which readings they speak of, and which values mean bad."""

from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import dataclass

import polars as pl

from plantwatch_agent.model.arrays import Bools
from plantwatch_agent.payloads.values import SWITCH_WORDS
from plantwatch_agent.wording import counted
from plantwatch_trainer.tables import words
from plantwatch_trainer.tables.cells import numbers_in
from plantwatch_trainer.tables.source import Samples, listed

_OPC_GOOD = range(192, 220)
_OPC_CODES = {*range(32), *range(64, 92), 128, 133, *_OPC_GOOD}
_WONDERWARE_GOOD = (0, 133)  # 133 marks the value in force when the query starts
_VAGUE = ("status", "flag", "flags", "q")  # may just as well describe the process


@dataclass(frozen=True)
class Flag:
    column: str
    sort: str  # the word that names it, such as "quality" or "valid"
    about: str | None  # the column it speaks of; None for the whole row


def find_flags(samples: Samples, free: Collection[str], long: bool) -> list[Flag]:
    """Flags among the `free` columns. In a long layout, a flag's name is proof enough."""
    by_plain = {words.plain(name): name for name in samples}
    names = list(samples)
    found = {name: match for name in free if (match := words.FLAG.fullmatch(words.plain(name)))}
    bare = Counter(match[2] for match in found.values() if not match[1])
    flags = []
    for name, match in found.items():
        subject, sort = match.groups()
        about = by_plain.get(subject) or by_plain.get(f"{subject} value")
        if not subject and bare[sort] > 1 and not long:  # value, quality, value, quality
            about = names[names.index(name) - 1]
        if subject and about is None and subject not in ("is", "value"):
            continue
        if long or _holds_quality(samples[name], sort, about is not None):
            flags.append(Flag(name, sort, None if long else about))
    return flags


def _holds_quality(cells: Sequence[str], sort: str, of_sensor: bool) -> bool:
    rows, cells = len(cells), [cell.lower() for cell in cells if cell]
    said = sum(bool(words.GOOD_QUALITY.match(c) or words.BAD_QUALITY.match(c)) for c in cells)
    numbers = numbers_in(cells)
    codes = set(numbers)
    if 2 * said > len(cells) or (192 in codes and codes <= _OPC_CODES):
        return True
    if sort in ("valid", "validity", "questionable"):
        return len(codes) <= 4 and all(code.is_integer() for code in codes)
    # A product's quality is a measurement. A code is whole, and nearly always the one for good.
    usual = max(numbers.count(0), numbers.count(1)) > 0.8 * rows
    return of_sensor and sort not in _VAGUE and usual and all(map(float.is_integer, codes))


def bad_rows(flag: Flag, cells: pl.Series, notes: list[str]) -> Bools:
    """Where a whole flag column says that the reading is not good."""
    counts = dict(cells.drop_nulls().value_counts(name="\0").iter_rows())
    codes = {cell: _code(cell) for cell in counts}
    good = _good_codes(flag.sort, {code for code in codes.values() if code is not None}, counts)
    bad = [
        cell
        for cell, code in codes.items()
        if (_is_bad_word(cell.strip(), flag.sort) if code is None else code not in good)
    ]
    if bad:
        total = counted(sum(counts[cell] for cell in bad), "row")
        notes.append(f"Bad quality in {total}, where {flag.column!r} is {listed(sorted(bad))}.")
    return cells.is_in(bad).fill_null(False).to_numpy()


def _code(cell: str) -> float | None:
    text = cell.strip().lower()
    if text.startswith("0x") and text[2:] and set(text[2:]) <= set("0123456789abcdef"):
        return int(text, 16)
    return next(iter(numbers_in([text])), SWITCH_WORDS.get(text))


def _good_codes(sort: str, codes: set[float], counts: dict[str, int]) -> Collection[float]:
    """Each maker has its own codes, and the ones present tell whose these are."""
    if sort in ("valid", "validity"):
        return [1]
    if sort == "questionable":
        return [0]
    if any(code in _OPC_GOOD for code in codes):
        return _OPC_GOOD
    commonest = max(counts, key=counts.__getitem__, default="")
    if 0 in codes and not codes <= {0, 1, 128}:  # OPC UA counts 0 as good too
        return _WONDERWARE_GOOD
    return [_code(commonest) or 0]


def _is_bad_word(word: str, sort: str) -> bool:
    if words.BAD_QUALITY.match(word):
        return True
    good = word.lower().startswith("good") or words.GOOD_QUALITY.match(word)
    return sort not in _VAGUE and not good and any(map(str.isalpha, word)) and word.upper() != "G"
