"""The sections on the process monitor: control charts, alarms, refits and sensors."""

from collections.abc import Mapping
from typing import Any
from xml.etree.ElementTree import Element

import numpy as np

from plantwatch_agent.wording import counted
from plantwatch_trainer.report.episodes import FIRST_KEPT, LONGEST_KEPT, Episode
from plantwatch_trainer.report.markup import (
    Part,
    bar,
    chart,
    columns,
    note,
    number,
    panel,
    percent,
    section,
    table,
    tag,
)
from plantwatch_trainer.report.plots import Course, Timeline, line, scatter, trend
from plantwatch_trainer.report.run import ALARM, DYNAMIC, INDEX, LEFT_OUT, SPE, T2, Run

MOST_SENSORS = 5000
MOST_TRENDS = 300
MOST_BLAMED = 8
MOST_MARKS = 400  # more refits would hide the chart
OPEN_ALARMS = 3
SHORT_LIST = 15  # alarms; more get a scroll bar

_STATISTICS = (
    ("t2", T2, "T²: a known pattern has gone too far"),
    ("spe", SPE, "SPE: a relationship between sensors is broken"),
    ("dynamic", DYNAMIC, "Dynamic: the plant moves as it usually does not"),
)


def marks(run: Run) -> list[dict[str, Any]]:
    refits = [time for time, _ in run.limits[1:]]
    shown = 0 < len(refits) <= MOST_MARKS
    return [{"label": "refit", "colour": "good", "at": refits}] if shown else []


def control_charts(run: Run, *more: Part) -> Element:
    course = Course(run.statistics, run.timeline)
    spans = [
        {"label": label, "colour": colour, "ranges": ranges}
        for label, colour, column in (("left out", "soft", LEFT_OUT), ("alarm", "bad", ALARM))
        if (ranges := run.statistics.ranges(column))
    ]

    def draw(title: str, key: str, column: int, steps: list[Any], size: str = "") -> Element:
        series, limits = course.series(key, column, "data"), [{"label": "limit", "steps": steps}]
        return course.chart(
            title, series, log=True, limits=limits, spans=spans, marks=marks(run), size=size
        )

    how = "Drag across a chart to zoom, and double-click to go back."
    if run.statistics.merged:
        how += " Neighbouring rows are drawn as their range, so every spike shows at full height."
    return section(
        "Control charts",
        draw("Index: the largest statistic, as a multiple of its limit", "index", INDEX, [(0, 1)]),
        *(
            draw(title, key, column, [(at, getattr(of, key)) for at, of in run.limits], "short")
            for key, column, title in _STATISTICS
        ),
        note(how),
        *more,
        columns(_components(run), _blame(run)),
    )


def _components(run: Run) -> Element | None:
    if not run.within.seen + run.over.seen:
        return None
    groups = [("within limits", "data", run.within.points), ("over", "bad", run.over.points)]
    hint = "A sample of rows. A fault that breaks a relationship may lie among the healthy ones."
    axes = "component 1", "component 2"
    return scatter("The first two kernel components", axes, groups, note=hint)


def _blame(run: Run) -> Element | None:
    if not run.blamed.any():
        return None
    ranked = np.argsort(-run.blamed, kind="stable")[:MOST_BLAMED]
    rows = [
        (run.model.sensors[column], f"{count:,.0f}", bar(count / run.blamed.sum()))
        for column in ranked
        if (count := run.blamed[column])
    ]
    return panel("Most to blame for rows over a limit", table(["Sensor", "#Rows", "Share"], rows))


def alarms(run: Run) -> Element | None:
    episodes = run.episodes
    episodes.finish()
    if not episodes.kept:
        return None
    items = [
        _alarm(episode, run.timeline, position < OPEN_ALARMS)
        for position, episode in enumerate(episodes.kept)
    ]
    total, cut = episodes.counts.total(), None
    if total > len(items):
        cut = note(
            f"Of {total:,} alarms, these are the first {FIRST_KEPT} and the {LONGEST_KEPT} longest "
            "of the rest. The charts and the counts cover them all."
        )
    return section("Alarms", cut, tag("div", "scroll" * (len(items) > SHORT_LIST), *items))


def _alarm(episode: Episode, timeline: Timeline, opened: bool) -> Element:
    tone = "bad" if episode.kind == "process" else "warn"
    length = "to the end" if episode.cleared is None else f"for {timeline.length(episode.length)}"
    summary = tag(
        "summary",
        "",
        tag("span", f"pill {tone}", episode.kind),
        tag("b", "", episode.sensors[0] if episode.sensors else None),
        tag("span", "note", f"{timeline.at(episode.raised)}, {length}"),
    )
    suspects = [
        (sensor, number(seen, seen - expected), number(expected, seen - expected), bar(share))
        for sensor, share, seen, expected in (
            (each["sensor"], each["share"], each["seen"], each["expected"])
            for each in episode.suspects
        )
    ]
    words = tag(
        "div",
        f"stack tight {tone}",
        *(tag("p", "", message) for message in episode.messages),
        table(["Suspect", "#Seen", "#Expected", "Blame"], suspects) if suspects else None,
    )
    body = columns(words, _close_up(episode, timeline))
    return tag("details", "", summary, body, **({"open": ""} if opened else {}))


def _close_up(episode: Episode, timeline: Timeline) -> Element | None:
    if not episode.close_up:
        return None
    times, seen, implied = episode.close_up
    span = [episode.raised, episode.cleared or float(times[-1])]
    return chart(
        title=episode.sensors[0],
        x=times.round(3).tolist(),
        axis=timeline.axis,
        series=[line("implied by the others", implied, "quiet"), line("seen", seen)],
        spans=[{"label": "alarm", "colour": "bad", "ranges": [span]}],
    )


def refits(run: Run) -> Element | None:
    if not run.news:
        return None
    items = [
        tag(
            "p",
            "",
            tag("span", f"pill {'good' if news.event == 'promoted' else 'quiet'}", news.event),
            tag("span", "note", f" {run.timeline.at(news.time)}"),
            tag("br"),
            news.details["message"],
        )
        for news in run.news
    ]
    total = run.refits.total()
    cut = note(f"The last {len(items)} of {total:,}.") if total > len(items) else None
    return section("Refits", cut, tag("div", "stack scroll", *items))


def sensors(run: Run, remarks: Mapping[str, str]) -> Element:
    """In the model's order. Of very many, those most to blame are the ones to get a trend."""
    names, envelope = run.model.sensors, run.sensors
    ranked = np.lexsort((-run.missing, -run.blamed))
    drawn = set(ranked[:MOST_TRENDS].tolist())
    least, most = np.fmin.reduce(envelope.low), np.fmax.reduce(envelope.high)
    means = run.totals / np.where(run.missing < run.rows, run.rows - run.missing, np.nan)

    def row(column: int) -> list[Part]:
        name, spread = names[column], float(run.model.monitor.scale[column])
        remark = note(remarks[name]) if name in remarks else None
        return [
            tag("div", "", name, remark),
            trend(envelope, column, run.timeline) if column in drawn else None,
            *(number(float(each[column]), spread) for each in (least, means, most)),
            percent(run.missing[column] / run.rows),
        ]

    rows = [row(column) for column in np.sort(ranked[:MOST_SENSORS]).tolist()]
    more = len(names) - len(rows)
    return section(
        "Sensors",
        table(["Sensor", "Trend", "#Least", "#Mean", "#Most", "#Missing"], rows),
        note(f"And {counted(more, 'more sensor')}, less often to blame.") if more else None,
    )
