"""A source's messages as samples of an asset's sensors."""

import math
from collections import Counter
from collections.abc import Collection, Sequence

from plantwatch_agent.core.readings import BAD, Sample
from plantwatch_agent.payloads.documents import DocumentReader
from plantwatch_agent.payloads.parsing import BadMessage
from plantwatch_agent.payloads.readers import Reader, Reading
from plantwatch_agent.payloads.source import Source

__all__ = ["BadMessage", "Decoder", "Reading", "make_decoder"]


def make_decoder(source: Source, names: Sequence[str]) -> "Decoder":
    """A decoder for the sensors `names`. With none, its `readings` lists whatever is sent."""
    return Decoder(source, names)


class Decoder:
    def __init__(self, source: Source, names: Sequence[str]) -> None:
        self._source = source
        self._columns = {name: column for column, name in enumerate(names)}
        # A mapped sensor comes last, and so takes its field from a sensor of that name.
        sensors = sorted(names or source.only or source.map, key=source.map.__contains__)
        self._sensors = {
            source.field_of(name): name for name in sensors if name in (source.only or [name])
        }
        self._scalings = {name: source.scaling_of(name) for name in sensors}
        self.problems: Counter[str] = Counter()  # trouble that does not reject a message
        fields = self._sensors.keys() if names or source.only else None
        self._reader = _make_reader(source, fields, self.problems)
        self.filters = self._reader.filters
        # The columns that this source feeds, or None if it could feed any.
        self.columns = (
            tuple(column for column, name in enumerate(names) if name in source.only)
            if source.only
            else None
        )
        self.on_change = source.sends_on_change

    def decode(self, topic: str, payload: bytes) -> Sequence[Sample]:
        """The message's samples, oldest first. Raises BadMessage, and nothing else."""
        instants: dict[float | None, dict[int, float]] = {}
        for name, value, time in self.readings(topic, payload):
            if name in self._columns:
                instants.setdefault(time, {})[self._columns[name]] = value
        samples = []
        for time in sorted(instants, key=lambda time: math.inf if time is None else time):
            columns, values = zip(*sorted(instants[time].items()), strict=True)
            samples.append(Sample(time, columns, values))
        return samples

    def readings(self, topic: str, payload: bytes) -> list[Reading]:
        """The message's readings, under the sensors' names and in their units."""
        found = []
        default = self._source.scale, self._source.offset
        for field, sent, time in self._reader.read(topic, payload):
            name = self._sensors.get(field, field)
            scale, offset = self._scalings.get(name, default)
            value = sent * scale + offset
            found.append(Reading(name, value if math.isfinite(value) else BAD, time))
        return found

    def reset(self) -> None:
        """Forget what held only while the broker was connected."""
        self._reader.reset()

    def requests(self, now: float) -> list[tuple[str, bytes]]:
        """Topics and payloads to publish, at QoS 0 and not retained. `now` is monotonic."""
        return self._reader.requests(now)

    @property
    def note(self) -> str | None:
        """Why the source gives no readings, where that is known."""
        return self._reader.note()


def _make_reader(source: Source, fields: Collection[str] | None, problems: Counter[str]) -> Reader:
    return DocumentReader(source, fields, problems)
