"""What the demo shows: healthy running, a drift that refits follow, and a fault that alarms."""

import textwrap
import time
from itertools import count, islice
from pathlib import Path
from typing import Any

import polars as pl

from plantwatch_agent.core.times import iso
from plantwatch_trainer.demo.reactor import TARGET, Reactor
from plantwatch_trainer.demo.stage import Stage, command, running

HISTORY_ROWS = 8640  # a day
LAB_EVERY = 30  # rows
REFITS, ROWS_BETWEEN_REFITS = 2, 600
DRIFT = 0.008  # bar, over all the refits
FOULING = 0.25
LINE_SECONDS = 0.25  # so that the lines can be followed


class Story:
    def __init__(self, folder: Path) -> None:
        self._folder, self._reactor = folder, Reactor()
        self._plant = self._reactor.rows()
        begins = time.time() // 60 * 60 - (HISTORY_ROWS + 3000) * self._reactor.period
        self._times = count(begins, self._reactor.period)

    def tell(self, keep_running: bool) -> None:
        self._train()
        with running(self._folder) as stage:
            _say(f"The agent is running beside a broker on loopback. Live page: {stage.page}")
            _say("The plant is healthy. An index above 1 is an exceedance.")
            self._run(stage, 4, 30)
            self._drift(stage)
            self._fault(stage)
            if keep_running:
                _say(f"Running on until Ctrl-C, with a fault now and then. Live page: {stage.page}")
            while keep_running:
                self._run(stage, 120, 3)
                self._fault(stage)
        _say("That is all. To watch the live page: plantwatch demo --keep-running")

    def _train(self) -> None:
        _say("Simulating a healthy stirred-tank reactor, and training on a day of its history.")
        self._rows(100)  # until it has settled
        history, model = self._folder / "history.csv", self._folder / "reactor.onnx"
        sampled = pl.when(pl.int_range(pl.len()) % LAB_EVERY == 0).then(TARGET)
        pl.DataFrame(self._rows(HISTORY_ROWS)).with_columns(sampled).write_csv(history)
        summary = command("train", history, "-o", model, "--target", TARGET, "--method", "kpls")
        print(textwrap.indent(summary.replace(f"{model}", model.name), "  "), end="")

    def _drift(self, stage: Stage) -> None:
        _say("The pressure transmitter drifts slowly. Scheduled refits follow it.")
        lines = 3
        for _ in range(REFITS):
            self._run(stage, lines, ROWS_BETWEEN_REFITS // lines, DRIFT / (REFITS * lines))
            command("refit", "--config", stage.config)
        self._run(stage, 2, 30)

    def _fault(self, stage: Stage) -> None:
        _say("FAULT: the cooling wall fouls. The controller hides it by opening the coolant valve.")
        self._reactor.fouling = FOULING
        self._run(stage, 6, 5)
        _say("The wall is cleaned.")
        self._reactor.fouling = 0.0
        self._run(stage, 5, 30)

    def _run(self, stage: Stage, lines: int, rows_a_line: int, drift: float = 0.0) -> None:
        for _ in range(lines):
            self._reactor.pressure_bias += drift
            rows = self._rows(rows_a_line)
            measured = [row.pop(TARGET) for row in rows]
            scores = stage.play(rows)
            for row, value in zip(rows[::LAB_EVERY], measured[::LAB_EVERY], strict=True):
                stage.send_lab({"time": row["time"], TARGET: value})
            for event in stage.take_events():
                news = f"{event['kind']} {event['event']}".upper()
                print(
                    textwrap.fill(f"  >> {news} {event['message']}", 100, subsequent_indent=" " * 5)
                )
            print(_line(scores[-1], measured[-1]), flush=True)
            time.sleep(LINE_SECONDS)

    def _rows(self, number: int) -> list[dict[str, Any]]:
        return [{"time": iso(next(self._times)), **row} for row in islice(self._plant, number)]


def _say(text: str) -> None:
    print(f"\n{text}", flush=True)


def _line(score: dict[str, Any], measured: float) -> str:
    half_width = score[f"{TARGET}_high"] - score[TARGET]
    return (
        f"  {score['time'][11:19]}  model {score['model']}  index {score['index']:6.2f}  "
        f"{'ALARM' * score['alarm']:5}  {TARGET} {score[TARGET]:5.2f} ± {half_width:4.2f} "
        f"(truly {measured:5.2f})"
    )
