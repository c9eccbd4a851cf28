"""Fast ways through the commonest shapes of JSON, in which the parser picks the values.

A shortcut takes only a message whose readings are all plain, good numbers. It hands any other to
`general`, which defines what every message means.
"""

import math
from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

import msgspec
from msgspec.structs import astuple

from plantwatch_agent.core.readings import ABSENT, Sample
from plantwatch_agent.payloads.documents import VALUE_KEYS
from plantwatch_agent.payloads.parsing import MAX_CONTAINERS, check_json_size
from plantwatch_agent.payloads.paths import stems
from plantwatch_agent.payloads.readers import Instants
from plantwatch_agent.payloads.source import Source
from plantwatch_agent.payloads.targets import Targets, new_tuple
from plantwatch_agent.payloads.times import Stamps
from plantwatch_agent.payloads.topics import PLACEHOLDER, topic_for

Decode: TypeAlias = Callable[[str, bytes], Sequence[Sample]]

_SHORT = MAX_CONTAINERS  # bytes: a message no longer than this is within every limit
_STAMP = int | float | str
_UNUSUAL = (ValueError, RecursionError)  # msgspec's errors and BadMessage are ValueErrors


class _Nothing:
    """A type that no JSON value fits."""


def with_shortcut(source: Source, targets: Targets, stamps: Stamps, general: Decode) -> Decode:
    """`general`, sped up where the source's shape allows."""
    shortcut = _shortcut_for(source)
    try:
        return shortcut(source, targets, stamps, general) if shortcut else general
    except ValueError:  # one key in two roles, or a name that msgspec allows no field, as a"b
        return general


def _shortcut_for(source: Source) -> Callable[[Source, Targets, Stamps, Decode], Decode] | None:
    paths = (source.time_field, source.id_field, source.value_field, source.records)
    by_topic = PLACEHOLDER in source.topic
    if source.where or any("." in path for path in paths if path):
        return None
    if source.records and source.value_field and not (source.id_field or by_topic):
        return _objects_by_name
    if "." in (source.quality_field or ""):
        return None
    if source.id_field:
        return None if by_topic else _records_by_id
    if source.records:
        return None
    if by_topic:
        return _one_value
    return None if source.value_field or source.quality_field else _flat_row


def _struct(*fields: tuple[Any, ...]) -> Any:
    """A class from each field's JSON key, attribute, type and any default. No key, no field."""
    return msgspec.defstruct(
        "Shape",
        [field[1:] for field in fields if field[0]],
        rename={field[1]: field[0] for field in fields},
        kw_only=True,
        gc=False,
    )


def _without(*keys: str | None) -> list[tuple[Any, ...]]:
    """Fields that send a message the general way if it has any of these keys."""
    return [(key, f"without{i}", _Nothing, None) for i, key in enumerate(keys)]


def _reading_fields(source: Source) -> list[tuple[Any, ...]]:
    good = source.good_quality[0] if source.good_quality else None
    return [
        (source.value_field or VALUE_KEYS[0], "value", float | bool),
        (source.time_field, "time", _STAMP),
        (source.quality_field, "quality", type(good)),
    ]


def _flat_row(source: Source, targets: Targets, stamps: Stamps, general: Decode) -> Decode:
    """{"time": ..., "flow": 12.4, "level": 1.9}"""
    keys, columns, timed = list(targets.by_field), targets.columns, bool(source.time_field)
    fields = [(key, f"v{i}", float | bool, ABSENT) for i, key in enumerate(keys)]
    nests = {stem for key in keys for stem in stems(key)}.difference(keys)
    shape = _struct(*fields, *_without(*nests), (source.time_field, "time", _STAMP))
    parse, count, whole = msgspec.json.Decoder(shape).decode, len(keys), not targets.scaled

    def decode(topic: str, payload: bytes) -> Sequence[Sample]:
        if len(payload) > _SHORT:
            check_json_size(payload)
        try:
            row = parse(payload)
            values = astuple(row)[:count]
            if whole and math.isfinite(sum(values, 0.0)):
                time = stamps.seconds(row.time) if timed else None
                return (new_tuple(Sample, (time, columns, values)),)
            sent = {key: v for key, v in zip(keys, values, strict=True) if v is not ABSENT}
            return targets.samples({stamps.seconds(row.time) if timed and sent else None: sent})
        except _UNUSUAL:
            return general(topic, payload)

    return decode


def _one_value(source: Source, targets: Targets, stamps: Stamps, general: Decode) -> Decode:
    """12.4 or {"time": ..., "value": 12.4}, on a topic that names the sensor."""
    timed, good = bool(source.time_field), source.good_quality[:1]
    shape = _struct(*_reading_fields(source))
    parse = msgspec.json.Decoder(shape if timed else shape | float).decode
    nests = {stem for field in targets.by_field for stem in stems(field)}
    by_topic = {
        topic_for(source.topic, field): ((column,), scale, offset)
        for field, (column, scale, offset) in targets.by_field.items()
        if field not in nests
    }

    def decode(topic: str, payload: bytes) -> Sequence[Sample]:
        if (target := by_topic.get(topic)) and len(payload) <= _SHORT:
            columns, scale, offset = target
            try:
                sent, time = parse(payload), None
                if type(sent) is not float:
                    time = stamps.seconds(sent.time) if timed else None
                    sent = sent.value if not good or sent.quality in good else math.nan
                if math.isfinite(value := sent * scale + offset):
                    return (new_tuple(Sample, (time, columns, (value,))),)
            except _UNUSUAL:
                pass
        return general(topic, payload)

    return decode


def _records_by_id(source: Source, targets: Targets, stamps: Stamps, general: Decode) -> Decode:
    """{"values": [{"id": "flow", "v": 12.4, "q": true, "t": ...}, ...]}"""
    timed, good, known = bool(source.time_field), source.good_quality[:1], targets.by_field
    record = _struct((source.id_field, "id", str), *_reading_fields(source))
    batch: Any = list[record]  # type: ignore[valid-type]
    shape = _struct((source.records, "records", batch)) if source.records else batch
    parse = msgspec.json.Decoder(shape).decode

    def decode(topic: str, payload: bytes) -> Sequence[Sample]:
        if len(payload) > _SHORT:
            check_json_size(payload)
        try:
            found: Instants = {}
            stamp, sent = None, {} if timed else found.setdefault(None, {})
            for item in parse(payload).records if source.records else parse(payload):
                if item.id in known:
                    if good and item.quality not in good:
                        return general(topic, payload)
                    if timed and item.time != stamp:
                        stamp, sent = item.time, found.setdefault(stamps.seconds(item.time), {})
                    sent[item.id] = item.value
            return targets.samples(found)
        except _UNUSUAL:
            return general(topic, payload)

    return decode


def _objects_by_name(source: Source, targets: Targets, stamps: Stamps, general: Decode) -> Decode:
    """{"Messages": [{"Payload": {"flow": {"Value": 12.4, "SourceTimestamp": ...}, ...}}]}"""
    timed, known = bool(source.time_field), targets.by_field
    # OPC UA leaves a good status out, so any status is unusual.
    quality = {source.quality_field, *stems(source.quality_field or "")}
    reading = _struct(
        (VALUE_KEYS[1], "value", float | bool),
        (source.time_field, "time", _STAMP),
        *_without(*quality, VALUE_KEYS[0], source.value_field),
    )
    holder: Any = dict[str, reading]  # type: ignore[valid-type]
    record = _struct((source.value_field, "readings", holder), *_without(*quality))
    batch: Any = list[record]  # type: ignore[valid-type]
    parse = msgspec.json.Decoder(_struct((source.records, "records", batch), *_without(*quality)))
    unusual = quality.union(*map(stems, known))

    def decode(topic: str, payload: bytes) -> Sequence[Sample]:
        if len(payload) > _SHORT:
            check_json_size(payload)
        try:
            found: Instants = {}
            stamp, sent = None, {} if timed else found.setdefault(None, {})
            for record in parse.decode(payload).records:
                if not unusual.isdisjoint(record.readings):
                    return general(topic, payload)
                for name, item in record.readings.items():
                    if timed and item.time != stamp:
                        stamp, sent = item.time, found.setdefault(stamps.seconds(item.time), {})
                    sent[name] = item.value
            return targets.samples(found)
        except _UNUSUAL:
            return general(topic, payload)

    return decode
