"""The sections on soft sensors: predicted against measured, and how the search went."""

from typing import Any
from xml.etree.ElementTree import Element

import numpy as np

from plantwatch_agent.model.soft_summary import METHOD_NAMES, SoftSummary
from plantwatch_agent.wording import counted
from plantwatch_trainer.report.markup import bar, chart, note, number, panel, percent, table, tag
from plantwatch_trainer.report.plots import Course, Timeline, line, scatter
from plantwatch_trainer.report.run import (
    ABOVE,
    BELOW,
    ERROR,
    LOWER,
    MEASURED,
    PREDICTED,
    UPPER,
    Accuracy,
)
from plantwatch_trainer.soft.search import Surface, SwarmSearch

SURFACE_COLUMNS = 14


def over_time(accuracy: Accuracy, timeline: Timeline, title: str, **spec: Any) -> list[Element]:
    course = Course(accuracy.course, timeline)
    series = [
        course.series("predicted", PREDICTED, "data"),
        course.band("95% interval", LOWER, UPPER),
    ]
    if not accuracy.count:
        return [course.chart(title, *series, **spec)]
    measured = course.series("measured", MEASURED, "second", "points")
    misses = [
        course.band("95% interval", BELOW, ABOVE),
        course.series("error", ERROR, "second", "points"),
    ]
    return [
        course.chart(title, *series, measured, size="tall", **spec),
        course.chart("Measured less predicted", *misses, **spec),
    ]


def parity(accuracy: Accuracy) -> Element | None:
    if not accuracy.count:
        return None
    points = np.concatenate([accuracy.pairs.points, accuracy.worst])
    groups, axes = [("predicted", "data", points)], ("measured", "predicted")
    return scatter("Predicted against measured", axes, groups, diagonal=True, note=errors(accuracy))


def errors(accuracy: Accuracy) -> str:
    return (
        f"RMSE {number(accuracy.rmse)} against {counted(accuracy.count, 'measured value')}, of "
        f"which the 95% interval held {percent(accuracy.covered / accuracy.count)}."
    )


def methods(summary: SoftSummary) -> Element:
    rows: list[Any] = [
        (
            tag(
                "div",
                "",
                f"{METHOD_NAMES[score.method]} ",
                tag("span", "pill good", "chosen") if score.method == summary.method else None,
                note(score.settings),
            ),
            number(score.rmse),
            f"{score.r2:.3f}",
        )
        for score in summary.methods
    ]
    rows.append(("predicting the mean", number(summary.mean_rmse), ""))
    title = f"Methods, on {summary.folds} held-out blocks"
    return panel(title, table(["Method", "#RMSE", "#R²"], rows))


def influences(summary: SoftSummary) -> Element | None:
    if not (summary.predictable and summary.influences):
        return None
    rows = [(each.sensor, str(each.lag), bar(each.share)) for each in summary.influences]
    return panel("Inputs that matter", table(["Sensor", "#Rows back", "Effect"], rows))


def error_surface(surface: Surface) -> Element:
    """A grid of widths and component counts, the stronger in colour the lower the error."""
    rmse = np.where(np.isfinite(surface.rmse), surface.rmse, np.inf)
    best = divmod(int(rmse.argmin()), rmse.shape[1])
    ladder = np.geomspace(1, rmse.shape[1], SURFACE_COLUMNS).round().astype(int) - 1
    shown = np.union1d(ladder, [best[1]]).tolist()
    strength = ((rmse[best] + 1e-100) / (rmse + 1e-100)) ** 2

    def cell(row: int, column: int) -> Element:
        mark, share = "●" * ((row, column) == best), f"--share:{strength[row, column]:.2f}"
        return tag("td", "", mark, style=share, title=f"RMSE {number(rmse[row, column])}")

    head = tag("tr", "", tag("th"), *(tag("th", "", str(column + 1)) for column in shown))
    rows = (
        tag("tr", "", tag("th", "", f"{width:g}"), *(cell(row, column) for column in shown))
        for row, width in enumerate(surface.widths)
    )
    return panel(
        "Kernel PLS: the error surface",
        tag("table", "surface", head, *rows),
        note(
            "RBF width down, components across. The stronger the colour, the lower the held-out "
            f"error; the dot is the lowest, {number(rmse[best])}."
        ),
    )


def swarm(search: SwarmSearch) -> list[Element]:
    score, rounds = search.score, len(search.convergence)
    convergence = chart(
        title="LS-SVM: the swarm's least RMSE",
        x=list(range(1, rounds + 1)),
        axis="round",
        series=[
            line("equal weights", np.full(rounds, score.equal_weights_rmse), "quiet"),
            line(f"{score.single_kernel} alone", np.full(rounds, score.single_kernel_rmse), "warn"),
            line("swarm", np.array(search.convergence)),
        ],
    )
    mixture = score.mixture
    weights = [
        (f"RBF of width {mixture.width:g}", bar(mixture.rbf)),
        ("polynomial", bar(mixture.polynomial)),
        ("linear", bar(mixture.linear)),
    ]
    found = table(["Kernel", "Weight"], weights), note(f"With γ = {number(score.gamma)}.")
    return [convergence, panel("LS-SVM: the kernels' weights", *found)]
