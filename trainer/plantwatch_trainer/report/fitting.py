"""The report of `train`: whether the model can be trusted, and the evidence."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from xml.etree.ElementTree import Element

import numpy as np

from plantwatch_agent.core.aligner import Rows
from plantwatch_agent.core.pipeline import Pipeline
from plantwatch_agent.model.arrays import Floats
from plantwatch_agent.model.description import sections
from plantwatch_agent.model.manifest import Model
from plantwatch_agent.model.soft_summary import ROUGH_R2
from plantwatch_agent.wording import counted
from plantwatch_trainer.report import monitoring, predictions
from plantwatch_trainer.report.markup import (
    Verdict,
    bullets,
    columns,
    number,
    panel,
    percent,
    section,
    tag,
    tile,
    write_report,
)
from plantwatch_trainer.report.plots import Course, Timeline
from plantwatch_trainer.report.run import SPANS, Accuracy, Run
from plantwatch_trainer.report.thinning import Envelope
from plantwatch_trainer.soft.fit import SoftFit
from plantwatch_trainer.training import Training

FEW_ROWS = 300
MUCH_LEFT_OUT = 0.2
TOO_OFTEN = 2.0  # times the rate expected, of exceedances or of false alarms
DAY = 86_400


def write_training_report(path: Path, title: str, training: Training) -> None:
    model, history = training.model, training.dataset.history
    times = np.arange(1.0, len(history) + 1) if history.times is None else history.times
    run = _score_history(training, times)
    about = sections(model)
    remarks = {name: each.kind for each in model.validation.monitor.notes for name in each.sensors}
    panels = {name: panel(name, bullets(lines)) for name, lines in about.items()}
    left = tag("div", "stack", panels["Data"], panels["Process alarm"])
    parts = [
        section("Data and model", columns(left, panels["Monitor"])),
        monitoring.sensors(run, remarks),
        monitoring.control_charts(run, _held_out(training)),
        monitoring.alarms(run),
        *(_soft_sensor(fit, times, run.timeline, len(training.soft)) for fit in training.soft),
    ]
    span = run.timeline.between(times.min(), times.max())
    write_report(path, title, span, _verdict(model, run), _tiles(model), parts)


def _score_history(training: Training, times: Floats) -> Run:
    """The monitor over its own history. Soft sensors are shown on held-out rows instead."""
    history, model = training.dataset.history, replace(training.model, soft=())
    run, pipeline = Run(model, history.times is not None), Pipeline(model)
    for chunk in history.chunks():
        rows = Rows(times[chunk], history.values[chunk], history.starts[chunk])
        scores, nothing = pipeline.process(rows), np.empty((len(rows.times), 0))
        run.add(rows, scores, pipeline.panel.take_events(), nothing, ~training.monitor.used[chunk])
    return run


def _verdict(model: Model, run: Run) -> Verdict:
    summary = model.validation.monitor
    between = run.timeline.length(model.validation.rows_between_false_alarms * (model.period or 1))
    facts = [
        f"It learnt from {counted(summary.rows_used, 'row')} of "
        f"{counted(len(model.sensors), 'sensor')}. Of rows that it had not seen, "
        f"{percent(summary.held_out_false_share)} went over a limit, where the aim is "
        f"{percent(summary.false_alarm_rate)}.",
        f"While the plant runs as it did in this data, expect one false alarm in {between}.",
        *(
            f"{soft.target} is predicted to within ±{soft.half_width:.3g}, 95 times in 100."
            for soft in model.validation.soft
            if soft.predictable
        ),
    ]
    if concerns := [*_monitor_concerns(model, run), *_soft_concerns(model)]:
        headline = f"The model is fitted, with {counted(len(concerns), 'thing')} to check first."
        return Verdict("warn", headline, concerns + facts)
    return Verdict("good", "The model is ready to use.", facts)


def _monitor_concerns(model: Model, run: Run) -> Iterator[str]:
    summary = model.validation.monitor
    if summary.rows_used < FEW_ROWS:
        yield "So few rows give only rough limits. Train on a longer period if there is one."
    if summary.held_out_false_share > TOO_OFTEN * summary.false_alarm_rate:
        yield "Held-out rows go over the limits too often: the history may not all be alike."
    if model.period and model.validation.rows_between_false_alarms * model.period < DAY:
        yield "False alarms may come more than once a day. A longer healthy history would help."
    if (left_out := 1 - summary.rows_used / run.rows) > MUCH_LEFT_OUT:
        yield f"{percent(left_out)} of the rows were left out. Check them on the control charts."
    alarms = run.episodes.counts["process"]
    if alarms > TOO_OFTEN * run.rows / model.validation.rows_between_false_alarms:
        yield (
            f"The history itself raises {counted(alarms, 'process alarm')}. Leave a fault out with "
            "--exclude; for a shutdown, give the agent the asset's running signal."
        )
    if alarms := run.episodes.counts["data"]:
        yield f"Missing or frozen sensors raise {counted(alarms, 'data alarm')} in the history."
    if missed := sum(fault.delay is None for fault in summary.known_faults):
        yield f"{counted(missed, 'known fault')} went unnoticed."


def _soft_concerns(model: Model) -> Iterator[str]:
    for soft in model.validation.soft:
        if not soft.predictable:
            yield f"{soft.target} cannot be predicted from these sensors; the mean does as well."
        elif soft.r2 < ROUGH_R2:
            yield f"{soft.target} can be predicted only roughly (R² {soft.r2:.2f})."


def _tiles(model: Model) -> list[Element]:
    summary = model.validation.monitor
    left_out = f"{model.origin.rows - summary.rows_used:,} left out"
    aim = f"the aim is {percent(summary.false_alarm_rate)}"
    return [
        tile("Rows used", f"{summary.rows_used:,}", left_out),
        tile("Sensors", f"{len(model.sensors):,}", counted(summary.modes, "operating mode")),
        tile("Held-out rows over a limit", percent(summary.held_out_false_share), aim),
        *(
            tile(f"{soft.target}, RMSE", number(soft.rmse), f"R² {soft.r2:.3f}, held out")
            for soft in model.validation.soft
        ),
    ]


def _held_out(training: Training) -> Element:
    index, envelope = training.monitor.held_out_index, Envelope(1, SPANS)
    envelope.add(np.arange(1.0, len(index) + 1), index[:, None])
    course = Course(envelope, Timeline(timed=False, period=None))
    return course.chart(
        "Index of held-out rows",
        course.series("index", 0, "data"),
        log=True,
        linked=False,
        limits=[{"label": "limit", "steps": [(0, 1)]}],
        note="The charts above are of rows that the model learnt from. Each of these was scored "
        "by a fit that never saw it, and they set the limits.",
    )


def _soft_sensor(fit: SoftFit, times: Floats, timeline: Timeline, targets: int) -> Element:
    summary, trace = fit.summary, fit.trace
    accuracy = Accuracy(summary.target, targets)
    half_width = np.full(len(trace.rows), summary.half_width)
    accuracy.add(times[trace.rows], trace.predicted, half_width, trace.measured)
    unbroken = replace(timeline, period=None)  # lab samples come at any interval
    return section(
        f"Soft sensor: {summary.target}",
        *predictions.over_time(accuracy, unbroken, "Lab values, each held out from its prediction"),
        columns(
            predictions.parity(accuracy),
            predictions.methods(summary),
            predictions.influences(summary),
            predictions.error_surface(trace.surface) if trace.surface else None,
            *(predictions.swarm(trace.swarm) if trace.swarm else ()),
        ),
    )
