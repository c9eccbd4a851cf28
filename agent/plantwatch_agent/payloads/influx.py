"""InfluxDB line protocol, parsed to the records that Telegraf's JSON format would give."""

import re
from collections import Counter
from functools import lru_cache
from typing import Any, NotRequired, TypedDict

import msgspec

from plantwatch_agent.payloads.parsing import (
    MAX_VALUES,
    BadMessage,
    check_count,
    excerpt,
    parse_text,
)

MAX_LINES = 10_000

_KEY = r"(?:[^\\ ,=]++|\\.)++"
_VALUE = r'"(?:[^\\"]++|\\.)*+"|[^ ,"]++'
_SERIES = re.compile(rf"(?!#)((?:[^\\ ,]++|\\.)++)((?:,{_KEY}={_KEY})*+)")
_LINE = re.compile(
    rf"{_SERIES.pattern} ++({_KEY}=(?:{_VALUE})(?:,{_KEY}=(?:{_VALUE}))*+)(?: ++(-?[0-9]{{1,19}}))?"
)
_TAG = re.compile(rf",({_KEY})=({_KEY})")
_FIELD = re.compile(rf"({_KEY})=({_VALUE}),?")
_ESCAPE = re.compile(r"\\([ ,=])")
_INTEGER = re.compile(r"[-+.0-9eE]+[iu]")
_LETTERS = {"t": True, "T": True, "f": False, "F": False}
_NOT_PLAIN = '\\"}\t\r\n'  # JSON would give these a meaning that the line does not
_LONGEST_SERIES = 500  # characters, of one that is remembered


class _Record(TypedDict):
    name: str
    tags: dict[str, str]
    fields: dict[str, float | bool]
    timestamp: NotRequired[int]


_decode_record = msgspec.json.Decoder(_Record).decode


def parse_lines(payload: bytes, problems: Counter[str]) -> list[Any]:
    """A record for each line. A malformed line is counted, and costs the others nothing."""
    text = parse_text(payload)
    check_count(payload, b"\n", MAX_LINES, "lines")
    check_count(payload, b",", MAX_VALUES, "values")
    lines = [line for line in map(str.strip, text.split("\n")) if line and line[0] != "#"]
    records = [record for line in lines if (record := _plain_record(line) or _record(line))]
    if not records:
        raise BadMessage("not line protocol", f"{excerpt(payload)} has no well-formed line")
    if len(records) < len(lines):
        problems["bad line"] += len(lines) - len(records)
    return records


def as_json(line: str) -> str:
    """A line of numbers as its record, which a JSON parser reads many times faster than `_LINE`.

    Any other line raises ValueError, here or in that parser.
    """
    series, _, rest = line.partition(" ")
    pairs, _, stamp = rest.partition(" ")
    if any(map(line.__contains__, _NOT_PLAIN)) or len(series) > _LONGEST_SERIES:
        raise ValueError("not a plain line")
    if stamp and not (stamp.isdigit() and len(stamp) <= 19):
        raise ValueError("not a timestamp")
    # Only a number may end in e0. No string may hold a line break, so a stray = cannot open one.
    fields = f"{pairs},".replace("i,", "e0,")[:-1].replace("=", '":\n').replace(",", ',"')
    timestamp = stamp and f',"timestamp":{stamp}'
    return f'{_opening(series)},"fields":{{"{fields}}}{timestamp}}}'


@lru_cache(maxsize=256)
def _opening(series: str) -> str:
    """The record's JSON as far as the end of its tags."""
    if not (match := _SERIES.fullmatch(series)):
        raise ValueError("not a measurement and tags")
    return msgspec.json.encode(_labels(match)).decode()[:-1]


def _plain_record(line: str) -> _Record | None:
    try:
        record = _decode_record(as_json(line))
    except ValueError:
        return None
    return None if "" in record["fields"] else record


def _record(line: str) -> dict[str, Any] | None:
    if not (match := _LINE.fullmatch(line)):
        return None
    fields = {_unescape(key): _value(raw) for key, raw in _FIELD.findall(match[3])}
    return _labels(match) | {"fields": fields} | ({"timestamp": int(match[4])} if match[4] else {})


def _labels(match: re.Match[str]) -> dict[str, Any]:
    tags = {_unescape(key): _unescape(value) for key, value in _TAG.findall(match[2])}
    return {"name": _unescape(match[1]), "tags": tags}


def _unescape(text: str) -> str:
    return _ESCAPE.sub(r"\1", text) if "\\" in text else text


def _value(raw: str) -> object:
    """Text is left for `to_number`, which knows numbers and switch words in any format."""
    if raw[0] == '"':
        return raw[1:-1]
    return raw[:-1] if _INTEGER.fullmatch(raw) else _LETTERS.get(raw, raw)
