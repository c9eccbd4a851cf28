"""Readings from JSON, and from anything that parses to the same shapes.

A message holds records; a record holds readings. A reading's name is the path to it, joined by
dots: first the topic's `{sensor}` part, then the record's id, then the keys of nested objects.
Time, quality and `where` paths are looked up from the reading outwards to the whole message.
"""

from collections import Counter
from collections.abc import Callable, Collection, Iterator
from typing import Any, TypeAlias

from plantwatch_agent.core.readings import BAD
from plantwatch_agent.payloads.parsing import BadMessage, excerpt, parse_json, parse_text
from plantwatch_agent.payloads.readers import Reader, Reading, spelling
from plantwatch_agent.payloads.source import Scalar, Source
from plantwatch_agent.payloads.times import parse_time
from plantwatch_agent.payloads.topics import PLACEHOLDER, TopicNames, filter_for, topic_for
from plantwatch_agent.payloads.values import to_number

MAX_DEPTH = 16
MAX_NAME = 256  # characters, for names that are not known in advance
MAX_READINGS = 60_000
MAX_BARE_TEXT = 64

Scopes: TypeAlias = tuple[Any, ...]  # the objects around a value, innermost first

_MISSING = object()


def parse_value(payload: bytes) -> Any:
    """JSON, or a bare word or number that JSON would refuse, such as ON or +.5."""
    try:
        return parse_json(payload)
    except BadMessage as error:
        if error.cause != "not JSON":
            raise
        text = parse_text(payload).strip("\0 \t\r\n")
        if not 0 < len(text) <= MAX_BARE_TEXT or text[0] in '{["' or not text.isprintable():
            raise
        return text


def find(node: Any, path: str) -> Any:
    """The value at a dotted path, whose keys may hold dots themselves; else `_MISSING`."""
    if isinstance(node, list):
        key, dot, rest = path.partition(".")
        if not key.isdecimal() or int(key) >= len(node):
            return _MISSING
        return find(node[int(key)], rest) if dot else node[int(key)]
    if not isinstance(node, dict):
        return _MISSING
    if path in node:
        return node[path]
    at = -1
    while (at := path.find(".", at + 1)) >= 0:
        if (found := find(node.get(path[:at]), path[at + 1 :])) is not _MISSING:
            return found
    return _MISSING


def _nearest(scopes: Scopes, path: str) -> Any:
    for scope in scopes:
        if (found := find(scope, path)) is not _MISSING:
            return found
    return _MISSING


def _stems(field: str) -> Iterator[str]:
    """The names of the objects in which a field may lie: a and a.b, for a.b.c."""
    return (field[:at] for at, character in enumerate(field) if character == ".")


class DocumentReader(Reader):
    def __init__(
        self,
        source: Source,
        fields: Collection[str] | None,
        problems: Counter[str],
        parse: Callable[[bytes], Any] = parse_value,
    ) -> None:
        """`fields` are the names wanted; None for all."""
        self._source = source
        self._parse = parse
        self._fields = None if fields is None else frozenset(fields)
        self._stems = frozenset(stem for field in fields or () for stem in _stems(field))
        self._topic = TopicNames(source.topic) if PLACEHOLDER in source.topic else None
        self._value_field = source.value_field or ("fields" if source.format == "influx" else None)
        self._where = [(path, spelling(value)) for path, value in source.where.items()]
        self._good = frozenset(map(spelling, source.good_quality))
        self._labels = {source.time_field, source.id_field, source.quality_field, *source.where}
        self._zone = source.zone
        self._stamp: object = _MISSING  # the last time read, as sent and in seconds
        self._seconds = 0.0
        filters = [filter_for(source.topic, fields or ())]
        if fields and filters == ["#"] and self._topic:  # spare the agent the whole broker
            filters = sorted(topic_for(source.topic, name) for name in {*fields, *self._stems})
        super().__init__(filters, problems)

    def read(self, topic: str, payload: bytes) -> list[Reading]:
        prefix = self._topic.name_in(topic) if self._topic else ""
        if prefix is None or (prefix and not self._wanted(prefix)):
            self.problems["unknown topic"] += 1
            return []
        document = self._parse(payload)
        if not prefix and not isinstance(document, dict | list):
            if not self._wanted("value"):
                raise BadMessage("wrong shape", f"{excerpt(payload)} is not a JSON object")
            prefix = "value"
        found: list[Reading] = []
        for scopes in self._records(document):
            if (name := self._name(prefix, scopes)) is not None:
                self._read_record(name, scopes, found)
        return found

    def _wanted(self, name: str) -> bool:
        if self._fields is None:
            return len(name) <= MAX_NAME
        return name in self._fields or name in self._stems

    def _records(self, document: Any) -> Iterator[Scopes]:
        path = self._source.records
        for message in document if isinstance(document, list) else (document,):
            if path is None or (held := find(message, path)) is _MISSING:
                yield (message,)  # a sender may batch only when it has several records
            else:
                for record in held if isinstance(held, list) else (held,):
                    yield record, message

    def _name(self, prefix: str, scopes: Scopes) -> str | None:
        """The record's name, or None if it is not for this source."""
        for path, wanted in self._where:
            value = _nearest(scopes, path)
            if not isinstance(value, Scalar) or spelling(value) != wanted:
                return None
        if self._source.id_field is None:
            return prefix
        label = _nearest(scopes, self._source.id_field)
        if not isinstance(label, Scalar):
            return None
        name = f"{prefix}.{spelling(label)}" if prefix else spelling(label)
        return name if self._wanted(name) else None

    def _read_record(self, name: str, scopes: Scopes, found: list[Reading]) -> None:
        record = scopes[0]
        if name:
            self._walk(name, record, scopes[1:], found)
            return
        values = find(record, self._value_field) if self._value_field else record
        if isinstance(values, dict):
            self._walk_keys("", values, scopes if values is record else (values, *scopes), found)

    def _walk(self, name: str, node: Any, scopes: Scopes, found: list[Reading]) -> None:
        if not isinstance(node, dict | list):
            if self._fields is None or name in self._fields:
                self._add(name, node, scopes, found)
            return
        if len(scopes) > MAX_DEPTH:
            raise BadMessage("too deep", f"{excerpt(name)} nests over {MAX_DEPTH} levels")
        scopes = (node, *scopes)
        inner = self._value_in(node)
        if inner is not _MISSING:
            self._walk(name, inner, scopes, found)
        elif self._fields is None or name in self._stems:
            self._walk_keys(name + ".", node, scopes, found)
        else:  # a sensor's object without its value, as OPC UA sends with a bad status
            self._add(name, None, scopes, found)

    def _value_in(self, node: Any) -> Any:
        if self._value_field and (value := find(node, self._value_field)) is not _MISSING:
            return value
        if isinstance(node, dict):
            return node.get("value", node.get("Value", _MISSING))
        return _MISSING

    def _walk_keys(self, stem: str, node: Any, scopes: Scopes, found: list[Reading]) -> None:
        for key, child in node.items() if isinstance(node, dict) else enumerate(node):
            name = f"{stem}{key}"
            if self._wanted(name) and (self._fields or not {key, name} & self._labels):
                self._walk(name, child, scopes, found)

    def _add(self, name: str, value: object, scopes: Scopes, found: list[Reading]) -> None:
        if len(found) >= MAX_READINGS:
            raise BadMessage("too large", f"more than {MAX_READINGS:,} readings")
        time = self._time(scopes)
        if not self._is_good(scopes):
            self.problems["bad quality"] += 1
            number = BAD
        elif (number := to_number(value)) == BAD:
            self.problems["bad value"] += 1
        found.append(Reading(name, number, time))

    def _is_good(self, scopes: Scopes) -> bool:
        if self._source.quality_field is None:
            return True
        quality = _nearest(scopes, self._source.quality_field)
        if quality is _MISSING:  # OPC UA leaves a good status out
            return True
        return isinstance(quality, Scalar) and spelling(quality) in self._good

    def _time(self, scopes: Scopes) -> float | None:
        if (path := self._source.time_field) is None:
            return None
        stamp = _nearest(scopes, path)
        if stamp is _MISSING:
            raise BadMessage("no time", f"the message has no time_field {path!r}")
        if stamp is not self._stamp:
            self._seconds = parse_time(stamp, self._zone, near=self._seconds)
            self._stamp = stamp
        return self._seconds
