"""Cells to numbers: decimal marks, thousands, units, on/off words and what is not a number."""

import itertools
import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence

import numpy as np
import polars as pl

from plantwatch_agent.core.readings import BAD
from plantwatch_agent.errors import UserError
from plantwatch_agent.model.arrays import Floats
from plantwatch_agent.payloads.values import SWITCH_WORDS
from plantwatch_trainer.tables import spelling, words
from plantwatch_trainer.tables.cells import numbers_in
from plantwatch_trainer.tables.options import ReadOptions
from plantwatch_trainer.tables.source import Source

_OTHER = {".": ",", ",": "."}
_GROUPED = {
    mark: rf"^[+-]?[1-9][0-9]{{0,2}}(?:(?:[{other} '’][0-9]{{2,3}})*[{other} '’][0-9]{{3}})"
    rf"(?:[{mark}][0-9]*)?$"
    for mark, other in _OTHER.items()
}
# A number could have this decimal mark if it matches here.
_SUITS = {
    mark: re.compile(rf"[+-]?[0-9]*[{mark}][0-9]+(?:[eE][+-]?[0-9]+)?|{_GROUPED[mark]}")
    for mark in _OTHER
}
_ENOUGH_VOTES = 10
_EITHER = r"^[+-]?[1-9][0-9]{0,2}[.,][0-9]{3}$"
_WITH_UNIT = rf"^([+-]?[0-9][0-9., ]*?){spelling.UNIT}$"
_PREFIXES = "kKMGmμµn"


def _votes(cells: Iterable[str]) -> Counter[str]:
    """How many cells can have only a decimal point, and how many only a decimal comma."""
    votes = Counter[str]()
    for cell in cells:
        point, comma = _SUITS["."].fullmatch(cell), _SUITS[","].fullmatch(cell)
        if bool(point) != bool(comma):
            votes["." if point else ","] += 1
            if votes.total() == _ENOUGH_VOTES:
                break
    return votes


def _ambiguous(cell: str, name: str) -> UserError:
    return UserError(
        f"{cell!r} in column {name!r} could have a decimal mark or a thousands mark; "
        "say which mark is decimal with --decimal comma or --decimal point"
    )


def _refuse_whole_thousands(name: str, cells: Sequence[str]) -> None:
    """1.002 beside 987 is more likely a thousand and two."""
    marked = [cell for cell in cells if re.search(_EITHER, cell) and "." in cell]
    if marked and any(re.fullmatch(r"-?\d{3}", cell) for cell in cells):
        raise _ambiguous(marked[0], name)


class NumberReader:
    """Reads the batches of one file, and remembers what they have shown of its spelling."""

    def __init__(self, source: Source, columns: Iterable[str], options: ReadOptions) -> None:
        self._given = {None: None, "point": ".", "comma": ","}[options.decimal]
        self._separator = source.separator
        self._missing_words = [word.strip().lower() for word in options.missing]
        sentinels = np.array(numbers_in(self._missing_words))
        with np.errstate(over="ignore"):
            self._sentinels = np.union1d(sentinels, sentinels.astype(np.float32))
        enough = max(3, 5000 // len(source.samples))
        self._votes = {name: _votes(source.samples[name][:enough]) for name in columns}
        self._all_votes = sum(self._votes.values(), Counter[str]())
        if not (self._given or self._all_votes) and source.separator in (";", "\t"):
            for name in self._votes:
                _refuse_whole_thousands(name, source.samples[name])
        self._units: defaultdict[str, set[str]] = defaultdict(set)
        self.words: defaultdict[str, Counter[str]] = defaultdict(Counter)  # non-numbers, by column
        self.switches = Counter[str]()  # on/off words, by column

    def read(self, frame: pl.DataFrame) -> Floats:
        """A C-contiguous block (rows, columns) of numbers, `ABSENT` and `BAD`."""
        if set(frame.dtypes) != {pl.Float64}:
            frame = pl.DataFrame([self._column(column) for column in frame])
        block = frame.to_numpy(order="c", writable=True)
        if not np.isfinite(block).all():
            empty = sum(column.null_count() for column in frame)
            if np.count_nonzero(np.isnan(block)) > empty:
                block = frame.fill_nan(BAD).to_numpy(order="c", writable=True)
            block[np.isinf(block)] = BAD
        for sentinel in self._sentinels:
            block[block == sentinel] = BAD
        return block

    def _column(self, cells: pl.Series) -> pl.Series:
        if cells.dtype == pl.Float64:
            return cells
        if cells.dtype != pl.String:
            return cells.cast(pl.Float64)
        name = cells.name
        if self._mark(name) == ",":
            numbers = cells.str.replace(",", ".", literal=True).cast(pl.Float64, strict=False)
            numbers = numbers.set(cells.str.contains(".", literal=True).fill_null(False), None)
        else:
            numbers = cells.cast(pl.Float64, strict=False)
        if numbers.null_count() == cells.null_count():
            return numbers
        odd = (numbers.is_null() & cells.is_not_null()).arg_true()
        return numbers.scatter(odd, self._spelled(cells, odd))

    def _mark(self, name: str) -> str | None:
        votes = self._votes[name] or self._all_votes
        return self._given or (max(_OTHER, key=votes.__getitem__) if votes else None)

    def _spelled(self, column: pl.Series, odd: pl.Series) -> pl.Series:
        """The cells at `odd`, which are not plain numbers. Each distinct one is read once."""
        cells = column.gather(odd).rename("cell")
        distinct = cells.value_counts()
        text = distinct["cell"].str.normalize("NFKC").str.strip_chars(" \t\"'=")
        lower = text.str.to_lowercase()
        numbers = lower.replace_strict(SWITCH_WORDS, default=None, return_dtype=pl.Float64)
        self.switches[column.name] += int(distinct["count"].filter(numbers.is_not_null()).sum())
        if text.str.contains("[0-9]").any():
            numbers = numbers.fill_null(self._digits(column, text, distinct["count"]))
        if self._missing_words:
            numbers = numbers.set(lower.is_in(self._missing_words), BAD)
        unread = numbers.is_null() & (text != "")
        self._count_words(column.name, distinct.filter(unread))
        return cells.replace_strict(distinct["cell"], numbers.set(unread, BAD))

    def _digits(self, column: pl.Series, text: pl.Series, counts: pl.Series) -> pl.Series:
        text = self._without_unit(column, text.str.replace("−", "-"), counts)
        mark = self._settle_mark(column, text, counts)
        bare = text.str.replace_all(f"[{_OTHER[mark]} '’]", "")
        digits = bare.zip_with(text.str.contains(_GROUPED[mark]), text)
        return digits.str.replace(",", ".", literal=True).cast(pl.Float64, strict=False)

    def _count_words(self, name: str, unread: pl.DataFrame) -> None:
        seen = self.words[name]
        for cell, count in unread.iter_rows():
            seen[cell.strip() if len(seen) < 100 or cell in seen else "other text"] += count

    def _without_unit(self, column: pl.Series, text: pl.Series, counts: pl.Series) -> pl.Series:
        """Strip a unit that most of the column carries, as dashboards write '12.5 bar'."""
        parts = text.str.extract_groups(_WITH_UNIT).struct.unnest()
        number, unit = parts.get_columns()
        units = self._units[column.name]
        if 2 * counts.filter(unit.is_not_null()).sum() > column.count():
            units.update(unit.drop_nulls().unique())
        stems = {unit[1:] if unit[0] in _PREFIXES and unit[1:] else unit for unit in units}
        if len(units) > 1 and len(stems) == 1:
            raise UserError(
                f"column {column.name!r} mixes the units {' and '.join(sorted(units))}; "
                "export the values unformatted"
            )
        if len(units) != 1:
            return text
        return number.zip_with(unit.is_in(list(units)).fill_null(False), text)

    def _settle_mark(self, column: pl.Series, odd: pl.Series, counts: pl.Series) -> str:
        name = column.name
        either = odd.str.contains(_EITHER)
        votes = _votes(sorted({*column.drop_nulls().head(50), *odd.filter(~either).head(200)}))
        self._votes[name] += votes
        self._all_votes += votes
        mark = self._mark(name)
        doubtful = either & ~odd.str.contains(mark or ".", literal=True)
        if self._given or not doubtful.any():
            return mark or "."
        if mark is None and self._separator == ";":  # which is used where the comma is decimal
            return ","
        # One slip of the finger must not turn a column of decimals into thousands.
        thin = 10 * self._all_votes[mark or "."] < min(int(counts.filter(doubtful).sum()), 50)
        if mark is None or thin or len(self._votes[name]) > 1:
            raise _ambiguous(odd.filter(doubtful)[0], name)
        return mark

    def is_text(self, name: str, usable: int) -> bool:
        """Whether a column's few numbers are incidental, as in a comment or a mode."""
        seen = self.words.get(name, Counter())
        other = sum(count for word, count in seen.items() if not words.STATUS.search(word))
        only_switches = self.switches[name] >= usable
        return other > (usable / 50 if only_switches else usable)


def has_decimal_commas(cells: Iterable[str], options: ReadOptions) -> bool:
    votes = _votes(itertools.islice(cells, 5000))
    return options.decimal == "comma" if options.decimal else votes[","] > votes["."]
