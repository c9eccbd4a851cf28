"""A workbook's sheet, as text: titles, units and status words are then handled as in any CSV."""

import io
import re
import zipfile

import fastexcel
import polars as pl

from plantwatch_agent.errors import UserError
from plantwatch_trainer.tables.source import listed

MAX_UNPACKED_BYTES = 1 << 30
MAX_CELLS = 50_000_000


def sheet_as_text(data: bytes, sheet: str | None, notes: list[str]) -> str:
    try:
        if data.startswith(b"PK"):
            _check_size(data)
        book = fastexcel.read_excel(data)
        name = _choose(book, sheet)
        if len(book.sheet_names) > 1:
            notes.append(f"Read the sheet {name!r}.")
        texts = book.load_sheet(name, header_row=None, dtypes="string").to_polars()
        if any(map(_may_be_rounded, texts)):
            numbers = book.load_sheet(name, header_row=None, dtypes="float").to_polars()
            texts = pl.DataFrame(list(map(_exact, texts, numbers)))
    except (fastexcel.FastExcelError, zipfile.BadZipFile) as error:
        raise UserError(
            f"it is not a workbook that can be read ({str(error).splitlines()[0]}); "
            "unpack it if it is an archive, or save it again as xlsx with no password"
        ) from None
    return texts.write_csv(include_header=False, separator="\t")


def _may_be_rounded(text: pl.Series) -> bool:
    """Text from fastexcel has nine decimals at most, which would lose a vacuum reading."""
    only_zeros = text.cast(pl.Float64, strict=False).abs().max() == 0
    return only_zeros or text.str.contains(r"\.[0-9]{6}").any()


def _exact(text: pl.Series, number: pl.Series) -> pl.Series:
    rounded = (text.cast(pl.Float64, strict=False) != number).fill_null(False)
    return number.cast(pl.String).zip_with(rounded, text)


def _choose(book: fastexcel.ExcelReader, sheet: str | None) -> str:
    names = book.sheet_names
    if sheet is not None and sheet not in names:
        raise UserError(f"--sheet {sheet!r} is not in it; its sheets are {listed(names)}")
    if sheet is not None or len(names) == 1:
        return sheet or names[0]
    sizes = {}
    for name in names:
        loaded = book.load_sheet(name, header_row=None, dtypes="float")
        if loaded.visible == "visible":
            sizes[name] = sum(column.count() for column in loaded.to_polars())
    # A cover page or a list of tags holds few numbers beside the data's.
    tables = [name for name, size in sizes.items() if 10 * size >= max(sizes.values())]
    if len(tables) != 1:
        raise UserError(f"it has the sheets {listed(tables or names)}; choose one with --sheet")
    return tables[0]


def _check_size(data: bytes) -> None:
    """A sheet is loaded as a full grid, however few of its cells are filled."""
    with zipfile.ZipFile(io.BytesIO(data)) as archive:
        if sum(part.file_size for part in archive.infolist()) > MAX_UNPACKED_BYTES:
            raise UserError("it unpacks to more than the limit of 1 GiB; save it as CSV")
        for name in archive.namelist():
            with archive.open(name) as part:
                corner = re.search(rb'<dimension ref="\w+:([A-Z]{1,3})(\d{1,9})"', part.read(4096))
            if corner:
                width = sum(26**at * (letter - 64) for at, letter in enumerate(corner[1][::-1]))
                if width * int(corner[2]) > MAX_CELLS:
                    raise UserError(
                        f"a sheet reaches cell {(corner[1] + corner[2]).decode()}, past the limit "
                        f"of {MAX_CELLS:,} cells; clear stray cells, or save it as CSV"
                    )
