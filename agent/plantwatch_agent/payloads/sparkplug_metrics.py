"""The values in a Sparkplug B message, given what the sender's birth declared."""

import math
from collections import Counter, defaultdict
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, TypeAlias

from plantwatch_agent.core.readings import BAD
from plantwatch_agent.payloads.readers import MAX_DEPTH, spelling
from plantwatch_agent.payloads.values import to_number

Stamped: TypeAlias = defaultdict[int, dict[str, float]]  # by timestamp as sent (0: none), by name

_SIGNED_BITS = {1: 8, 2: 16, 3: 32, 4: 64}  # by datatype


@dataclass(frozen=True)
class Rules:
    """How all the devices of one source are read."""

    wanted: Callable[[str], bool]  # of a metric's or template's name
    listing: bool  # names are not known in advance
    quality_key: bytes
    good: frozenset[str]
    problems: Counter[str]


class Device:
    """The metrics of a device, or of the node itself, since its last birth."""

    def __init__(self, rules: Rules, prefix: str) -> None:
        self.born = False
        self.datatypes: dict[str, int] = {}  # of each metric heard; 0 where no birth has told
        self._aliases: dict[int, str] = {}
        self._rules = rules
        self._prefix = prefix  # of its metrics' names
        self._birth = False  # of the message being read
        self._limit = 0

    def read(self, message: Any, birth: bool, room: int) -> Stamped:
        """The message's values. At most `room` names are learnt from it."""
        self.born |= birth
        self._birth, self._limit = birth, len(self.datatypes) + room
        found: Stamped = defaultdict(dict)
        self._walk(self._prefix, message.metrics, message.timestamp, found, 0)
        return found

    def _walk(self, prefix: str, metrics: Any, stamp: int, found: Stamped, depth: int) -> None:
        # At birth a metric's own time is of its last change, while its value holds at the birth's.
        own_times = not (self._birth and stamp)
        for metric in metrics:
            if metric.name:
                name = self._learn(prefix + metric.name.decode(errors="replace"), metric)
            else:
                alias = metric.alias
                name = self._aliases.get(alias) if alias or metric.HasField("alias") else None
            if name is None:
                continue
            if metric.is_historical:
                self._rules.problems["historical"] += 1
                continue
            at = (own_times and metric.timestamp) or stamp
            kind = metric.WhichOneof("value")
            if kind == "template_value":
                if depth < MAX_DEPTH and not metric.template_value.is_definition:
                    self._walk(name + "/", metric.template_value.metrics, at, found, depth + 1)
            elif (value := self._value(name, metric, kind)) is not None:
                found[at][name] = value

    def _learn(self, name: str, metric: Any) -> str | None:
        if name not in self.datatypes:
            if not self._rules.wanted(name):
                return None
            if len(self.datatypes) >= self._limit:
                self._rules.problems["too many metrics"] += 1
                return None
            self.datatypes[name] = metric.datatype
            if self._birth and metric.HasField("alias"):
                self._aliases[metric.alias] = name
        return name

    def _value(self, name: str, metric: Any, kind: str | None) -> float | None:
        value = BAD if kind is None or metric.is_null else getattr(metric, kind)
        if type(value) is int:
            value = _with_sign(value, metric.datatype or self.datatypes[name])
        elif type(value) is bytes:
            value = to_number(value.decode(errors="replace"))
            if value == BAD and self._rules.listing:
                return None  # a label, such as a serial number
        if metric.HasField("properties") and not self._is_good(metric.properties):
            self._rules.problems["bad quality"] += 1
        elif math.isfinite(value):
            return float(value)
        else:
            self._rules.problems["bad value"] += 1
        return BAD

    def _is_good(self, properties: Any) -> bool:
        for key, value in zip(properties.keys, properties.values, strict=False):
            if key == self._rules.quality_key and (kind := value.WhichOneof("value")):
                code = getattr(value, kind)
                text = code.decode(errors="replace") if isinstance(code, bytes) else spelling(code)
                return text in self._rules.good
        return True


def _with_sign(value: int, datatype: int) -> float:
    """Signed integers ride in unsigned fields, which some senders sign-extend and some do not."""
    if bits := _SIGNED_BITS.get(datatype):
        half = 1 << (bits - 1)
        return (value + half) % (2 * half) - half
    return value if datatype or value < 128 else BAD  # without a birth, the sign is unknown
