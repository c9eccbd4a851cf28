"""Reading files: time beside polars alone, and the memory that a large Parquet file takes."""

import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator
from datetime import datetime
from functools import partial
from pathlib import Path

import numpy as np
import polars as pl

from benchmarks.measure import median_seconds, print_table
from plantwatch_trainer.tables.read import read_table

Case = tuple[str, Path, Callable[[], object]]  # its name, its file, and how polars reads that


def plant(rows: int, sensors: int) -> pl.DataFrame:
    values = np.random.default_rng(0).normal(100, 10, (rows, sensors)).round(3)
    frame = pl.DataFrame(values, [f"sensor_{number}" for number in range(sensors)])
    time = pl.lit(datetime(2024, 1, 14)) + pl.duration(seconds=pl.int_range(rows))
    return frame.select(time.alias("time"), pl.all())


def with_timeouts(frame: pl.DataFrame, sensors: list[str]) -> pl.DataFrame:
    status = pl.when(pl.int_range(pl.len()) % 997 == 0).then(pl.lit("I/O Timeout"))
    return frame.with_columns(status.otherwise(pl.col(n).cast(pl.String)).alias(n) for n in sensors)


def read_all(path: Path) -> None:
    table = read_table(path)
    for _ in table.chunks(table.names):
        pass


def cases(folder: Path) -> Iterator[Case]:
    """Polars is told what plantwatch has to find out, and stops at a frame of its own."""
    path = folder / "export"
    iso = {"datetime_format": "%Y-%m-%dT%H:%M:%SZ"}
    read_csv = partial(pl.read_csv, path, try_parse_dates=True)
    frame = plant(1_000_000, 52)
    frame.write_csv(path, **iso)
    yield "CSV, 1,000,000 × 52", path, read_csv
    frame.write_parquet(path)
    yield "Parquet, 1,000,000 × 52", path, partial(pl.read_parquet, path)

    frame = frame.head(200_000)
    european = {"separator": ";", "decimal_comma": True}
    frame.write_csv(path, datetime_format="%d.%m.%Y %H:%M:%S", **european)
    yield "Semicolons, decimal commas, 200,000 × 52", path, partial(read_csv, **european)
    read_statuses = partial(read_csv, null_values="I/O Timeout")
    with_timeouts(frame, frame.columns[1::5]).write_csv(path, **iso)
    yield "Status words, 200,000 × 52", path, read_statuses
    wide = plant(20_000, 500)
    with_timeouts(wide, wide.columns[1:]).write_csv(path, **iso)
    yield "Status words in every column, 20,000 × 500", path, read_statuses
    frame.head(40_000).unpivot(index="time", variable_name="tag").write_csv(path, **iso)
    yield "Long, 2,080,000 readings", path, lambda: read_csv().pivot("tag", index="time")
    plant(1000, 4000).drop("time").write_csv(path)
    yield "Spectra, 1,000 × 4,000", path, read_csv
    frame.head(10_000).write_excel(path.with_suffix(".xlsx"))
    sheet = path.with_suffix(".xlsx")
    yield "xlsx, 10,000 × 52", sheet, partial(pl.read_excel, sheet)
    frame.head(1000).write_csv(path, **iso)
    yield "CSV, 1,000 × 52", path, read_csv


def peak_mib(path: Path) -> float:
    """The most memory that a fresh process holds while it reads the file through."""
    code = (
        "import sys; from benchmarks.files import read_all; read_all(sys.argv[1]); "
        "print(open('/proc/self/status').read().split('VmHWM:')[1].split()[0])"
    )
    return int(subprocess.check_output([sys.executable, "-c", code, path])) / 1024


def main() -> None:
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        rows = []
        for case, path, peer in cases(folder):
            ours, theirs = median_seconds(partial(read_all, path), peer, repeats=3)
            rows.append((case, f"{ours:.3f}", f"{theirs:.3f}", f"{ours / theirs:.1f}"))
        print_table("Reading files", ("File", "plantwatch, s", "polars alone, s", "Ratio"), rows)

        million, path = plant(1_000_000, 52).lazy(), folder / "large.parquet"
        parts = [million.with_columns(pl.col("time") + pl.duration(days=12 * n)) for n in range(5)]
        pl.concat(parts).sink_parquet(path)
        memory = [("Parquet, 5,000,000 × 52", f"{peak_mib(path):.0f}")]
        print_table("Memory to read a file", ("File", "Peak, MiB"), memory)


if __name__ == "__main__":
    main()
