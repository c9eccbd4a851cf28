"""Frames, arrays and Parquet, and how a table hands out its cells."""

import argparse
from datetime import datetime

import numpy as np
import pandas as pd
import polars as pl
import pytest

from plantwatch_agent.errors import UserError
from plantwatch_trainer.tables import frames, table
from plantwatch_trainer.tables.options import ReadOptions, add_arguments, options_from
from plantwatch_trainer.tables.read import read_table, table_from_frame

START = 1_710_403_200


def test_a_pandas_index_is_the_time_and_nan_is_an_empty_cell(cells):
    index = pd.date_range("2024-03-14 09:00", periods=3, freq="min", tz="Europe/Berlin")
    frame = pd.DataFrame(
        {
            "a": [1.0, np.nan, np.inf],
            "b": pd.array([1, None, 3], "Int64"),
            "c": [True, False, True],
            "d": [1.5, "Bad", None],
            "note": ["x", "y", "z"],
        },
        index,
    )
    read = cells(table_from_frame(frame))
    assert read.times.tolist() == [START, START + 60, START + 120]
    assert [read[name] for name in read.names] == [
        [1, "absent", "bad"],
        [1, "absent", 3],
        [1, 0, 1],
        [1.5, "bad", "absent"],
    ]


def test_every_column_of_an_array_is_a_sensor_and_the_array_is_untouched(cells):
    array = np.c_[np.arange(5.0), np.full(5, -9.0)]
    read = cells(table_from_frame(array, ReadOptions(missing=("-9",)), times=np.arange(5) * 0.5))
    assert read.names == ("column_1", "column_2")
    assert (read.times.tolist(), read["column_2"]) == ([0, 0.5, 1, 1.5, 2], ["bad"] * 5)
    assert (array[:, 1] == -9).all()


@pytest.mark.parametrize(
    "given", [{"data": [1, 2]}, {"data": [["x"]]}, {"names": ["a"]}, {"times": [1]}]
)
def test_a_wrong_shape_is_refused(given):
    with pytest.raises(UserError):
        table_from_frame(**{"data": np.ones((3, 2))} | given)


def test_parquet_keeps_null_apart_from_nan(cells, tmp_path):
    pl.DataFrame(
        {
            "t": pl.Series([datetime(2024, 3, 14, 8, n) for n in range(4)]),
            "a": pl.Series([None, float("nan"), -999.9, 1], dtype=pl.Float32),
            "b": pl.Series([1, 2, 3, 4], dtype=pl.Decimal(5, 1)),
            "nested": [[1]] * 4,
        }
    ).write_parquet(tmp_path / "a.parquet")
    read = cells(read_table(tmp_path / "a.parquet", ReadOptions(missing=("-999.9",))))
    assert (read.names, read["a"], read["b"]) == (
        ("a", "b"),
        ["absent", "bad", "bad", 1],
        [1, 2, 3, 4],
    )


@pytest.mark.parametrize("layout", ["sorted", "unsorted", "long"])
@pytest.mark.parametrize("seed", range(4))
def test_chunks_equal_a_pandas_pivot_whatever_their_size(monkeypatch, layout, seed):
    rng = np.random.default_rng(seed)
    monkeypatch.setattr(table, "CHUNK_CELLS", int(rng.integers(20, 200)))
    monkeypatch.setattr(frames, "BATCH_CELLS", int(rng.integers(100, 900)))
    monkeypatch.setattr(frames, "KEEP_BYTES", seed % 2 * 10**6)
    readings = pd.DataFrame(
        {"time": START + rng.integers(0, 200, 300), "tag": rng.choice(list("abc"), 300)}
    ).drop_duplicates()
    readings["value"] = rng.random(len(readings))
    expected = readings.pivot(index="time", columns="tag", values="value")
    wide = expected.reset_index()
    data = {"sorted": wide, "unsorted": wide.sample(frac=1, random_state=seed), "long": readings}
    read = table_from_frame(data[layout])
    assert read.times.tolist() == expected.index.tolist()
    for names in (["a", "b", "c"], ["a", "b", "c"], ["c", "lacking", "a", "c"], ["lacking"]):
        chunks = list(read.chunks(names))
        assert all(chunk.flags.c_contiguous and chunk.size < 400 for chunk in chunks)
        np.testing.assert_array_equal(np.concatenate(chunks), expected.reindex(columns=names))
        chunks[0][:] = 0  # what a caller does to a chunk must not show the next time


def test_the_command_line_gives_the_options():
    parser = argparse.ArgumentParser()
    add_arguments(parser)
    assert options_from(parser.parse_args([])) == ReadOptions()
    args = parser.parse_args(["--missing", "-9999", "--missing", "x", "--date-order", "dmy"])
    assert options_from(args) == ReadOptions(missing=("-9999", "x"), date_order="dmy")
