"""Refits through `backtest`, beside a fixed model, an ungated refit and the last lab value."""

import subprocess
import sys
import tempfile
import time
from contextlib import closing
from pathlib import Path

import numpy as np
import polars as pl

from benchmarks.measure import print_table
from plantwatch_agent.adapters.history import HistoryStore
from plantwatch_agent.config.keys import Refit
from plantwatch_agent.core.alarms import Panel
from plantwatch_agent.core.aligner import Rows
from plantwatch_agent.core.rules import Rules
from plantwatch_agent.model.scorer import MonitorScorer
from plantwatch_agent.service.watch import Watch
from plantwatch_trainer.dataset.assembly import Selection, assemble
from plantwatch_trainer.export import save_model
from plantwatch_trainer.history import History
from plantwatch_trainer.monitor.fit import fit_monitor
from plantwatch_trainer.monitor.settings import MonitorSettings
from plantwatch_trainer.refit.backtest import Schedule, backtest, first_rows
from plantwatch_trainer.tables.read import table_from_frame
from plantwatch_trainer.training import Settings, train
from tests.refit.plants import curved_plant, flat_plant, ramp
from tests.support.agent import asset_config

TRAIN, EVERY, WINDOW = 3000, 1000, 2000
LAB_DELAY = 8
MEASURED_REFIT = """
import re, sys, time
from plantwatch_agent.cli import main
main(["refit", "--config", sys.argv[1]])
print(time.process_time(), re.search(r"VmHWM:\\s*(\\d+)", open("/proc/self/status").read())[1])
"""


def commission(table, rows, **selection):
    dataset = assemble([first_rows(table, rows)], Selection(**selection))
    return train(dataset, Settings(), lambda _: None).model


def table_of(values):
    return table_from_frame(values, names=[f"s{column}" for column in range(values.shape[1])])


def three_ways(values, rows=TRAIN, every=EVERY):
    """Which later rows exceed when fixed, ungated and gated; and the gated run's last alarms."""
    table = table_of(values)
    model = commission(table, rows)
    fixed, gated = (
        list(backtest(model, table, rows, Schedule(interval, Refit(window=WINDOW))))
        for interval in (0, every)
    )
    ungated, monitor = [], model.monitor
    for first in range(rows, len(values), every):
        if first > rows:
            window = History(model.sensors, values[first - WINDOW : first], np.arange(WINDOW) == 0)
            monitor = fit_monitor(window, MonitorSettings(), lambda _: None).monitor
        part = values[first : first + every]
        ungated.append(MonitorScorer(monitor).score(part, np.arange(len(part)) == 0).index)
    alarms = {e.kind: e.alarm.active for step in gated for e in step.events if e.alarm}
    fixed, gated = ([step.scores.monitor.index for step in run] for run in (fixed, gated))
    exceeding = [np.concatenate(parts) > 1 for parts in (fixed, ungated, gated)]
    return exceeding, " and ".join(kind for kind, active in alarms.items() if active) or "none"


def shares(exceeding, rows=slice(None)):
    return [f"{each[rows].mean():.1%}" for each in exceeding]


def monitor_cases(data):
    count = TRAIN + 8400
    for name, values, drifting in (
        ("8 sensors", flat_plant(count), [2]),
        ("30 sensors, two drifting", flat_plant(count, 30, seed=2), [2, 3]),
        ("with seasons", flat_plant(count, season=TRAIN, seed=4), [2]),
        ("curved", curved_plant(count, noise=0.04, memory=0.0), [2]),
    ):
        values[:, drifting] += ramp(count, TRAIN, TRAIN + 8000)[:, None]
        values[-300:, 2] -= 1
        exceeding, _ = three_ways(values)
        yield [f"Drift of 1σ over four windows, {name}", *shares(exceeding, slice(8000)), ""]
        yield ["  then a step of 1σ back", *shares(exceeding, slice(-300, None)), ""]
    for name, every, refits, first, last, size in (
        ("Step of 3σ, ten refits later", 500, 10, 200, 200, 3.0),
        ("Marginal step of 0.25σ, ten refits later", 500, 10, 200, 200, 0.25),
        ("End of a ramp of 0.2σ a refit", EVERY, 12, 0, 13_000, 2.6),
        ("End of a ramp of 1σ a refit", EVERY, 3, 0, 4000, 4.0),
    ):
        values = flat_plant(TRAIN + every * (refits + 1))
        values[:, 2] += ramp(len(values), TRAIN + first, TRAIN + last, size)
        exceeding, alarms = three_ways(values, every=every)
        yield [name, *shares(exceeding, slice(-300, None)), alarms]
    turbine, years = read(data, "turbine")
    sensors, first_year = turbine.drop("CO", "NOX").to_numpy(), 7411
    exceeding, alarms = three_ways(sensors, first_year, 2000)
    yield ["Gas turbine, trained on 2011: 2012–15", *shares(exceeding), alarms]
    yield ["  2012–13 alone", *shares(exceeding, slice(years - first_year)), ""]
    exceeding, alarms = three_ways(sensors, years, 2000)
    yield ["Gas turbine, trained on 2011–13: 2014–15", *shares(exceeding), alarms]


def read(data, name):
    """Both parts, and the rows of the first."""
    parts = [pl.read_csv(data / "soft" / f"{name}-{part}.csv") for part in ("train", "test")]
    return pl.concat(parts), len(parts[0])


def lab_cases(data):
    for name, target, ignore, lab_every, every in (
        ("debutanizer", "butane", (), 1, 200),
        ("turbine", "NOX", ("CO",), 24, 2000),
    ):
        frame, rows = read(data, name)
        table, truth = table_from_frame(frame), frame[target].to_numpy()
        model = commission(table, rows, targets=(target,), ignore=ignore)
        sampled = (np.arange(len(truth) - rows) - LAB_DELAY) // lab_every * lab_every
        errors = [truth[rows + np.maximum(sampled, -1)] - truth[rows:]]
        for schedule in (
            Schedule(),
            Schedule(lab_every=lab_every, lab_delay=LAB_DELAY),
            Schedule(every, lab_every=lab_every, lab_delay=LAB_DELAY),
        ):
            found = [step.scores.predictions[0] for step in backtest(model, table, rows, schedule)]
            errors.append(np.concatenate([part.value for part in found]) - truth[rows:])
        covered = np.abs(errors[-1]) <= np.concatenate([part.half_width for part in found])
        rmse = [f"{np.sqrt(np.mean(each**2)):.3g}" for each in errors]
        yield [f"{name} {target}", *rmse, f"{covered.mean():.1%}"]


def costs(folder):
    values = flat_plant(55_000, 52)
    values[:, 2] += ramp(len(values), 5000, len(values), 0.1)
    save_model(commission(table_of(values), 5000), file := folder / "model.onnx")
    rows = Rows(1.7e9 + np.arange(50_000.0), values[5000:], np.arange(50_000) == 0)
    with closing(HistoryStore(folder / "state", 1 << 30)) as history:
        watch = Watch("pump", file, folder / "state", history, Panel(), lambda _: Rules())
        blocks = [rows.part(slice(first, first + 250)) for first in range(0, 50_000, 250)]
        scored = [(block, watch.process(block)) for block in blocks]
        lone = rows.part(slice(1))
        for what, batch in (
            ("in a backlog", scored),
            ("alone", [(lone, watch.process(lone))] * 50_000),
        ):
            start = time.process_time()
            for block, scores in batch:
                history.record(what, watch.model.sensors, 1.0, block, scores)
            history.flush()
            yield [f"Recording a row {what}", f"{(time.process_time() - start) * 20:.1f} µs", ""]
    (config := folder / "plantwatch.toml").write_text(asset_config(file, "pump"))
    command = [sys.executable, "-c", MEASURED_REFIT, config]
    said = subprocess.run(command, stdout=subprocess.PIPE, text=True, check=True).stdout.split()
    what = f"`refit` of 50,000 rows ({said[1].rstrip('.')})"
    yield [what, f"{float(said[-2]):.1f} s", f"{int(said[-1]) / 1024:.0f} MiB"]


def main(data: Path) -> None:
    header = ["Case", "Fixed", "Ungated refit", "plantwatch", "Its alarms at the end"]
    print_table("Rows over the limit", header, list(monitor_cases(data)))
    header = ["RMSE", "Last lab value", "Fixed", "With labs", "With labs and refits", "Covered"]
    print_table(f"Lab results {LAB_DELAY} rows late", header, list(lab_cases(data)))
    with tempfile.TemporaryDirectory() as folder:
        print_table("With 52 sensors", ["Job", "CPU time", "Memory"], list(costs(Path(folder))))


if __name__ == "__main__":
    main(Path(sys.argv[1]))
