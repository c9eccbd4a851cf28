"""InfluxDB line protocol, parsed to the records that Telegraf's JSON format would give."""

import re
from collections import Counter
from typing import Any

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
_LINE = re.compile(
    rf"((?:[^\\ ,]++|\\.)++)((?:,{_KEY}={_KEY})*+) ++"
    rf"({_KEY}=(?:{_VALUE})(?:,{_KEY}=(?:{_VALUE}))*+)(?: ++(-?[0-9]{{1,19}}))?"
)
_PLAIN_LINE = re.compile(rf"([^ ,]++)((?:,{_KEY}={_KEY})*+) (\S++)(?: (-?[0-9]{{1,19}}))?")
_TAG = re.compile(rf",({_KEY})=({_KEY})")
_FIELD = re.compile(rf"({_KEY})=({_VALUE}),?")
_ESCAPE = re.compile(r"\\([ ,=])")
_INTEGER = re.compile(r"[-+.0-9eE]+[iu]")
_LETTERS = {"t": True, "T": True, "f": False, "F": False}

_decode_numbers = msgspec.json.Decoder(dict[str, float]).decode


def parse_lines(payload: bytes, problems: Counter[str]) -> list[dict[str, Any]]:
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


def _record(line: str) -> dict[str, Any] | None:
    if not (match := _LINE.fullmatch(line)):
        return None
    return _assemble(match, {_unescape(key): _value(raw) for key, raw in _FIELD.findall(match[3])})


def _plain_record(line: str) -> dict[str, Any] | None:
    """The same, many times faster, for a line of numbers: a few signs changed make it JSON."""
    if "\\" in line or '"' in line or not (match := _PLAIN_LINE.fullmatch(line)):
        return None
    pairs = (match[3] + ",").replace("i,", ",").replace("=", '":').replace(",", ',"')
    try:
        fields = _decode_numbers('{"' + pairs[:-2] + "}")
    except ValueError:
        return None
    return None if "" in fields else _assemble(match, fields)


def _assemble(match: re.Match[str], fields: dict[str, Any]) -> dict[str, Any]:
    tags = {_unescape(key): _unescape(value) for key, value in _TAG.findall(match[2])}
    record: dict[str, Any] = {"name": _unescape(match[1]), "tags": tags, "fields": fields}
    if match[4]:
        record["timestamp"] = int(match[4])
    return record


def _unescape(text: str) -> str:
    return _ESCAPE.sub(r"\1", text) if "\\" in text else text


def _value(raw: str) -> object:
    """Text is left for `to_number`, which knows numbers and switch words in any format."""
    if raw[0] == '"':
        return raw[1:-1]
    return raw[:-1] if _INTEGER.fullmatch(raw) else _LETTERS.get(raw, raw)
