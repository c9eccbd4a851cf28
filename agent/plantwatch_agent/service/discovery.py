"""Learning the sensors of an asset that has no model, from its messages."""

from plantwatch_agent.config import Asset
from plantwatch_agent.core.readings import BAD
from plantwatch_agent.payloads.decoder import make_decoder

MAX_SENSORS = 5000
MAX_HELD_BYTES = 1 << 20

Arrival = tuple[int, str, bytes, float, float]  # source, topic, payload, monotonic and wall time


class Discovery:
    """From a new sensor on, it holds messages back until that round of readings is over.

    So the first row is whole, and many new sensors change the recording's columns only once.
    """

    def __init__(self, asset: Asset) -> None:
        self.sensors: tuple[str, ...] = ()
        self._decoders = [make_decoder(source, ()) for source in asset.sources]
        self._running = asset.running.sensor if asset.running else None
        self._names: dict[str, None] = {}
        self._held: list[Arrival] = []
        self._held_bytes = 0
        self._round: set[str] = set()  # the sensors in the messages that are held

    def take(self, arrival: Arrival) -> list[Arrival]:
        """Note a message's sensors. Returns the messages that can now be aligned."""
        source, topic, payload, _, _ = arrival
        readings = self._decoders[source].readings(topic, payload)
        names = [name for name, value, _ in readings if value < BAD and name != self._running]
        new = dict.fromkeys(name for name in names if name not in self._names)
        if new and len(self._names) + len(new) <= MAX_SENSORS:
            self._names |= new
            self.sensors = tuple(self._names)
        elif self._names and not self._held:
            return [arrival]
        self._held.append(arrival)
        self._held_bytes += len(topic) + len(payload)
        room = len(self._held) <= MAX_SENSORS and self._held_bytes < MAX_HELD_BYTES
        if room and self._round.isdisjoint(names):
            self._round.update(names)
            return []
        released, self._held, self._held_bytes, self._round = self._held, [], 0, set()
        return released
