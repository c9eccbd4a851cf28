"""Delimited text. polars parses it a block at a time; Python mends irregular blocks."""

import csv
import itertools
import re
from collections import Counter
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass, field
from typing import TextIO

import polars as pl

from plantwatch_agent.errors import UserError
from plantwatch_trainer.tables import words
from plantwatch_trainer.tables.cells import Kind, column_kind, is_value, kind_of
from plantwatch_trainer.tables.header import find_header
from plantwatch_trainer.tables.numbers import has_decimal_commas
from plantwatch_trainer.tables.options import ReadOptions
from plantwatch_trainer.tables.source import (
    SAMPLE_CELLS,
    SAMPLE_ROWS,
    Source,
    counted,
    listed,
    settle_names,
)

BLOCK_CHARS = 8 << 20
MAX_LINE_CHARS = 1 << 20
KEEP_BYTES = 512 << 20

_SPACES = " "  # as a separator: any run of spaces and tabs
_COMMENT = re.compile(rb"^#(?:[ #]|group|datatype|default).*", re.MULTILINE)


def text_source(
    reopen: Callable[[], TextIO], options: ReadOptions, wanted: Collection[str], notes: list[str]
) -> Source:
    with reopen() as file:
        lines = _first_lines(file)
    separator = max(("\t", ";", ",", "|", _SPACES), key=lambda mark: _merit(lines, mark))
    numbered = list(_split(lines, separator, 1))
    rows = [row for _, row in numbered]
    header = find_header(rows, wanted)
    written = header.names
    if header.row is not None and written[0].startswith("# "):  # as NumPy writes a header
        written = [written[0][2:], *written[1:]]
    names = settle_names(written, wanted)
    if header.row is None:
        notes.append("No header: the columns are named by their place.")
    elif header.start > 1:
        line = numbered[header.row][0]
        notes.append(
            f"Names are from line {line}; data starts on line {numbered[header.start][0]}."
        )
    if repeated := [name for name, count in Counter(written).items() if name and count > 1]:
        notes.append(f"Repeated names are numbered: {listed(repeated)}.")
    body = [row for row in rows[header.start :] if any(row) and row != rows[header.row or 0]]
    body = body[: max(10, SAMPLE_CELLS // len(names))]
    body = body if header.row is not None else [rows[header.start], *body]
    columns = zip(*(row + [""] * (len(names) - len(row)) for row in body), strict=False)
    samples = dict[str, Sequence[str]](zip(names, columns, strict=False))
    kinds = {name: column_kind(cells) for name, cells in samples.items()}
    parser = _Parser(
        reopen,
        separator,
        first_line=numbered[header.start][0],
        names=names,
        written=[] if header.row is None else rows[header.row],
        texts={name for name, kind in kinds.items() if kind in (Kind.TEXT, Kind.TIME)},
        timed=Kind.TIME in kinds.values(),
        comma=has_decimal_commas(itertools.chain(*body), options),
        notes=notes,
    )
    return Source(samples, parser.batches, KEEP_BYTES, notes, separator)


def _read_line(file: TextIO) -> str:
    line = file.readline(MAX_LINE_CHARS + 1)
    if len(line) > MAX_LINE_CHARS:
        raise UserError(f"a line is longer than the limit of {MAX_LINE_CHARS:,} characters")
    return line


def _first_lines(file: TextIO) -> list[str]:
    lines: list[str] = []
    size = 0
    while len(lines) < (SAMPLE_ROWS if size < 1 << 18 else 16) and (line := _read_line(file)):
        lines.append(line)
        size += len(line)
    start = "".join(lines)[:4096].strip()
    if not start:
        raise UserError("it is empty; check that the export finished")
    if len(re.findall(r"[\x00-\x08\x0e-\x1a]", start[:256])) > 2:
        raise UserError("it is not CSV, Parquet or a workbook; if it is text, give --encoding")
    if re.match(r"\{|\[\s*[\[{]|<(?:\?xml|!doctype|html|table)", start, re.IGNORECASE):
        raise UserError("it is JSON, XML or HTML; export it as CSV, Parquet or xlsx")
    return lines


def _split(lines: Sequence[str], separator: str, first: int) -> Iterator[tuple[int, list[str]]]:
    """Each row's line number and stripped cells."""
    if separator == _SPACES:
        lines = [line.replace("\t", " ").strip() + "\n" for line in lines]
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True)
    number = first
    try:
        for row in reader:
            spanned = first + reader.line_num - number
            if spanned > 1 and any(_holds_rows(cell, separator) for cell in row):
                raise csv.Error
            yield number, [cell.strip() for cell in row]
            number += spanned
    except csv.Error:
        raise UserError(f"line {number} opens a quote that is not closed; mend it") from None


def _holds_rows(cell: str, separator: str) -> bool:
    lines = cell.splitlines()[1:]
    return any(sum(map(is_value, line.split(separator))) > 1 for line in lines)


def _merit(lines: Sequence[str], separator: str) -> tuple[int, ...]:
    """The right separator leaves the most digits in numbers and times, in rows of one width."""
    filled = [line[:2000] for line in lines if line.strip()]
    some = filled if len(filled) < 30 else filled[:10] + filled[-20:]
    rows = [row for line in some for _, row in _split([line], separator, 1)]
    width, alike = Counter(map(len, rows)).most_common(1)[0]
    digits = sum(map(str.isdigit, "".join(filter(is_value, itertools.chain(*rows)))))
    if separator == _SPACES:  # spaces part numbers from anything, so must do clearly better
        digits //= 2
    # 1,5 is one number or two, and only a row of as many names tells which.
    names = ([kind_of(cell) for cell in row].count(Kind.TEXT) for row in rows if len(row) == width)
    headed = width > 1 and width in names
    return digits * alike * (1 + headed), headed, alike, width


@dataclass
class _Parser:
    reopen: Callable[[], TextIO]
    separator: str
    first_line: int
    names: list[str]
    written: Sequence[str]  # the header as the file has it
    texts: set[str]  # columns not worth trying as numbers
    timed: bool
    comma: bool
    notes: list[str]
    damaged: set[int] = field(default_factory=set)

    def batches(self, columns: Sequence[str], labels: Collection[str]) -> Iterator[pl.DataFrame]:
        line = self.first_line
        for block in self._blocks():
            lines = block.count(b"\n")
            if b"#" in block:
                block = _COMMENT.sub(b"", block)
            frame = self._parse(block, lines, labels)
            if frame is None:
                frame = self._mend(block.decode(), line)
            line += lines
            frame = self._only_data(frame)
            yield frame if list(columns) == self.names else frame[list(columns)]
        if self.damaged:
            self.notes.append(
                f"{counted(len(self.damaged), 'line')} with too few or too many cells read as "
                f"unknown, the first at line {min(self.damaged)}."
            )
            self.damaged.clear()

    def _blocks(self) -> Iterator[bytes]:
        with self.reopen() as file:
            for _ in range(self.first_line - 1):
                file.readline()
            while text := file.read(BLOCK_CHARS):
                text += _read_line(file)
                if '"' in text and text.count('"') % 2:  # stop after a quoted line break, not in it
                    for _ in range(100):
                        text += (line := _read_line(file))
                        if line.count('"') % 2:
                            break
                yield text.encode()

    def _parse(self, block: bytes, lines: int, labels: Collection[str]) -> pl.DataFrame | None:
        """The block if every line is regular, with plain numbers already read."""
        separator = self.separator.encode()
        if b'"' in block and block.count(b'"') % 2:
            return None
        if self.separator == _SPACES:
            block = b"\n".join(b" ".join(line.split()) for line in block.split(b"\n"))
        if self.comma and self.separator == ",":
            return self._read(block, lines, self.names)
        texts = self.texts.union(labels)
        frame = self._read(block, lines, texts)
        if frame is not None and self.comma:  # polars takes 1.234 for a decimal even then
            points = (frame[name].str.count_matches(".", literal=True).sum() for name in texts)
            frame = frame if sum(points) == block.count(b".") else None
        if frame is None:
            frame = self._read(block, lines, self.names)
        if frame is not None and frame[self.names[-1]].has_nulls():
            short = len(self.names) - 1
            if any(line.count(separator) < short for line in block.split(b"\n") if line.strip()):
                return None
        return frame

    def _read(self, block: bytes, lines: int, texts: Collection[str]) -> pl.DataFrame | None:
        texts = set(texts)
        schema = {name: pl.String if name in texts else pl.Float64 for name in self.names}
        try:
            frame = pl.read_csv(
                block,
                has_header=False,
                separator=self.separator,
                schema=schema,
                decimal_comma=self.comma and self.separator != ",",
            )
        except (pl.exceptions.PolarsError, pl.exceptions.PanicException):  # on a lone quote
            return None
        return frame if len(frame) == lines + (not block.endswith(b"\n")) else None

    def _mend(self, text: str, first: int) -> pl.DataFrame:
        """Bring every row to the header's width.

        Some programs leave out empty cells at the end of a row. But where nearly all rows are
        whole, one that is not was damaged, and which columns its numbers belong to is unknown.
        """
        width = len(self.names)
        rows = {n: row for n, row in _split(text.split("\n"), self.separator, first) if any(row)}
        long = [n for n, row in rows.items() if any(row[width:])]
        short = [n for n, row in rows.items() if len(row) < width]
        rare = max(1, len(rows) // 50)
        if len(long) > rare or 0 < len(long) == len(rows):
            raise UserError(
                f"line {long[0]} has {len(rows[long[0]])} cells, but the header has {width}; "
                f"name every column, and quote any cell that holds {self.separator!r}"
            )
        for number in long + (short if len(short) <= rare < len(rows) else []):
            row = rows[number]
            if any(map(is_value, row)):
                self.damaged.add(number)
                cells = itertools.zip_longest(self.names, row[:width], fillvalue="")
                rows[number] = [cell if name in self.texts else "?" for name, cell in cells]
            if number == first + text.count("\n"):  # the file was cut off, perhaps in a time
                del rows[number]
        even = ((row + [""] * width)[:width] for row in rows.values())
        frame = pl.DataFrame(list(even), dict.fromkeys(self.names, pl.String), orient="row")
        return frame.select(pl.all().replace("", None))

    def _only_data(self, frame: pl.DataFrame) -> pl.DataFrame:
        """Leave out blank rows, repeats of the header and, in a file with no time, footers."""
        first = frame[self.names[0]]
        if first.dtype != pl.String:
            blank = pl.all_horizontal(pl.all().is_null())
            return frame.filter(~blank) if first.has_nulls() else frame
        first = first.str.strip_chars().fill_null("")
        suspect = (first == "") | first.is_in(list(self.written))
        if not self.timed:
            suspect |= first.cast(pl.Float64, strict=False).is_null()
        elif len(self.written) > 1 and (second := frame[self.names[1]]).dtype == pl.String:
            suspect |= second.is_in(list(self.written)).fill_null(False)
        at = suspect.arg_true()
        if not len(at):
            return frame
        drop = [not self._is_data(row) for row in frame[at].iter_rows()]
        return frame.filter(~suspect.scatter(at, drop))

    def _is_data(self, row: Sequence[object]) -> bool:
        cells = ["" if cell is None else str(cell).strip().lstrip("\ufeff") for cell in row]
        filled = [cell for cell in cells if cell]
        written = [name for name in self.written if name]
        if not filled or filled == written:
            return False
        if len({cell for cell in filled if kind_of(cell) is Kind.TEXT}.intersection(written)) > 1:
            raise UserError(
                f"a second header, {listed(filled)}, differs from the first; "
                "keep each table in a file of its own"
            )
        if self.timed or (words.STATUS.search(filled[0]) and not filled[0].startswith("```")):
            return True
        has_values = len(filled) > 1 or kind_of(filled[0]) is not Kind.TEXT
        return has_values and not words.SUMMARY.fullmatch(filled[0])
