"""What each column is for, judged from its name and first cells."""

import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass

import numpy as np

from plantwatch_agent.errors import UserError
from plantwatch_trainer.tables import words
from plantwatch_trainer.tables.cells import Kind, is_constant, is_whole, kind_of, numbers_in
from plantwatch_trainer.tables.clocks import Clock, choose_clock, find_clocks
from plantwatch_trainer.tables.flags import Flag, find_flags
from plantwatch_trainer.tables.options import ReadOptions
from plantwatch_trainer.tables.source import Samples, Source


@dataclass(frozen=True)
class Roles:
    clocks: list[Clock]  # none, one, or one for each of several tables that stand side by side
    values: list[str]  # columns to read as numbers
    tag: str | None  # in a long layout, the column that names the sensor
    labels: list[str]  # text columns, which may turn out to tell sensors or machines apart
    flags: list[Flag]
    unused: dict[str, str]  # each with the reason


def assign_roles(source: Source, options: ReadOptions, wanted: Collection[str]) -> Roles:
    samples, kinds = source.samples, source.kinds
    clocks = find_clocks(samples, kinds, options, wanted)
    timing = {name for clock in clocks for name in clock.columns}
    plain = {name: words.plain(name) for name in samples if name not in timing}
    if options.time_column is not None or not _side_by_side(clocks, samples, kinds):
        clocks = [clock] if (clock := choose_clock(clocks, samples, options)) else []
    used = {name for clock in clocks for name in clock.columns}
    unused = {name: "another time" for name in samples if name in timing - used}

    free = {name: text for name, text in plain.items() if name not in wanted}
    tag, values = _long_layout(samples, kinds, plain, wanted) if len(clocks) < 2 else (None, [])
    if tag and not clocks:
        raise UserError(
            f"it lists readings by {tag!r}, but has no time to line them up by; "
            "name the time with --time-column"
        )
    rest = [name for name in free if name != tag and name not in values]
    flags = find_flags(samples, rest, long=tag is not None)
    flagged = {flag.column for flag in flags}
    labels = []
    for name in (name for name in rest if name not in flagged):
        if reason := _why_not_sensor(name, plain[name], samples, kinds[name]):
            unused[name] = reason
        elif len(clocks) == 1 and _may_label(plain[name], samples[name], kinds[name]):
            labels.append(name)
        elif tag:
            unused[name] = "neither tag nor value"
    if not tag:
        values = [name for name in plain if name not in unused and name not in flagged]
    return Roles(clocks, values, tag, labels, flags, unused)


def _side_by_side(clocks: Sequence[Clock], samples: Samples, kinds: dict[str, Kind]) -> bool:
    """Whether the columns go time, value, time, value, as trend exports have them."""
    names = [name for name in samples if kinds[name] is not Kind.EMPTY or any(samples[name])]
    places = [names.index(clock.columns[0]) for clock in clocks if clock.columns[0] in names]
    if len(places) < 2 or places[0] > 1 or len(set(np.diff([*places, len(names)]))) > 1:
        return False
    if any(is_constant(samples[clock.columns[-1]]) for clock in clocks):
        return False  # a date that never changes is no trend's time
    timing = {name for clock in clocks for name in clock.columns}
    groups = [names[start : start + places[1] - places[0]] for start in places]
    return all(
        any(name not in timing and kinds[name] is not Kind.TEXT for name in group)
        for group in groups
    )


def _long_layout(
    samples: Samples, kinds: dict[str, Kind], plain: dict[str, str], wanted: Collection[str]
) -> tuple[str | None, list[str]]:
    """The tag column and the value column, or several if there is one for each type of value."""

    def named(pattern: re.Pattern[str]) -> list[str]:
        return [name for name, text in plain.items() if pattern.fullmatch(text)]

    texts = [
        n for n in plain if kinds[n] is Kind.TEXT and n not in wanted and not _is_flag(plain[n])
    ]
    numeric = [n for n in plain if kinds[n] is Kind.NUMBER and not _is_flag(plain[n])]
    sure = named(words.TYPED_VALUE) or named(words.VALUE)[:1]
    values = sure or named(words.MAYBE_VALUE)[:1]
    tags = [
        name
        for name in named(words.TAG)
        if name not in wanted and any(samples[name])
        if name in texts or (sure and is_whole(samples[name]))
    ]
    holding = [name for name in texts if not set(wanted).isdisjoint(samples[name])]
    others = [
        name
        for name in numeric
        if name not in tags + values
        if not (words.MAYBE_ROW_NUMBER.fullmatch(plain[name]) and len(plain[name]) > 1)
    ]
    if not values and len(others) == 1 and (holding or _is_unnamed(plain[others[0]])):
        values, others = others, []
    if not values or values[0] in wanted or (others and not (tags and sure)):
        return None, []
    repeating = [
        name for name in texts if _repeats(samples[name]) and (sure or len(set(samples[name])) > 1)
    ]
    # Telegraf calls a lone field "value"; the measurement then names the sensor.
    tags.sort(key=lambda n: (set(samples[n]) == {"value"}, n not in texts, plain[n] != "field"))
    tag = next(iter([name for name in tags if name in holding] + holding + tags + repeating), None)
    return (tag, values) if tag else (None, [])


def _repeats(cells: Sequence[str]) -> bool:
    filled = [cell for cell in cells if cell]
    return 2 * len(set(filled)) <= len(filled)


def _is_flag(plain: str) -> bool:
    return bool(words.FLAG.fullmatch(plain))


def _is_unnamed(plain: str) -> bool:
    return bool(words.UNNAMED.fullmatch(plain))


def _may_label(plain: str, cells: Sequence[str], kind: Kind) -> bool:
    if kind is Kind.NUMBER:  # as machine_id, but not a pump that is on or off
        identifies = re.search(r"(?:id|no|number)$", plain) and is_whole(cells)
        return bool(identifies and (words.ASSET.fullmatch(plain) or words.TAG.fullmatch(plain)))
    return kind is Kind.TEXT and all(kind_of(cell) is not Kind.NUMBER for cell in cells)


def _why_not_sensor(name: str, plain: str, samples: Samples, kind: Kind) -> str | None:
    if kind is not Kind.NUMBER:
        return None
    sure = words.ROW_NUMBER.fullmatch(plain) or (name == "table" and "_time" in samples)  # InfluxDB
    first_unnamed = _is_unnamed(plain) and name == next(iter(samples))
    elapsed = words.TIME.fullmatch(plain) or words.ELAPSED.fullmatch(plain) or name == "t"
    if not (sure or first_unnamed or elapsed or words.MAYBE_ROW_NUMBER.fullmatch(plain)):
        return None
    numbers = numbers_in(samples[name])
    steps = np.diff(numbers)
    if elapsed:
        rises = len(steps) > 0 and (steps >= 0).mean() > 0.9 and (steps > 0).mean() > 0.5
        return "a running time with no date" if rises else None
    counts = (
        len(steps) > 0 and (np.abs(steps) == 1).mean() > 0.8 and abs(np.sign(steps).mean()) > 0.8
    )
    return "a row counter" if is_whole(samples[name]) and (sure or counts) else None
