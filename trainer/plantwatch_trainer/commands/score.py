"""`plantwatch score MODEL FILE`"""

import argparse
import sys
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

import polars as pl

from plantwatch_agent.core.health import listed
from plantwatch_agent.core.pipeline import Pipeline
from plantwatch_agent.model.artifact import load_model
from plantwatch_trainer.dataset.aligning import model_rows
from plantwatch_trainer.score_table import score_frame, write_csv
from plantwatch_trainer.tables import options as table_options
from plantwatch_trainer.tables.read import read_table


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("model", type=Path, metavar="MODEL")
    parser.add_argument("file", type=Path, metavar="FILE")
    table_options.add_arguments(parser)


def run(args: argparse.Namespace) -> int:
    model = load_model(args.model)
    table = read_table(args.file, table_options.options_from(args), model.sensors, only_wanted=True)
    dropped: Counter[str] = Counter()
    blocks = model_rows(model, table, dropped)
    pipeline = Pipeline(model)
    raised: Counter[str] = Counter()

    def frames() -> Iterator[pl.DataFrame]:
        for rows in blocks:
            yield score_frame(rows.times, pipeline.process(rows), table.times is not None)
            raised.update(e.kind for e in pipeline.panel.take_events() if e.event == "raised")

    write_csv(frames(), model.targets, sys.stdout.buffer)
    notes = list(table.notes)
    if absent := [name for name in model.sensors if name not in table.names]:
        notes.append(f"Not in the file, and estimated from the other sensors: {listed(absent)}.")
    notes += [f"Left out {count:,} {what}." for what, count in dropped.items()]
    alarms = ", ".join(f"{count:,} {kind}" for kind, count in raised.items())
    print(*notes, f"Alarms raised: {alarms or 'none'}.", sep="\n", file=sys.stderr)
    return 0
