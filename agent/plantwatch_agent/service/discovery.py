"""Learning the sensors of an asset that has no model, from its messages."""

from plantwatch_agent.config import Asset
from plantwatch_agent.payloads.decoder import make_decoder

MAX_SENSORS = 5000

Arrival = tuple[int, str, bytes, float, float]  # source, topic, payload, monotonic and wall time


class Discovery:
    """Holds messages back until the first round is over, so that the first row is whole."""

    def __init__(self, asset: Asset) -> None:
        self._decoders = [make_decoder(source, ()) for source in asset.sources]
        self._running = asset.running.sensor if asset.running else None
        self._names: dict[str, None] = {}
        self._held: list[Arrival] = []
        self._first_round = True

    @property
    def sensors(self) -> tuple[str, ...]:
        return tuple(self._names)

    def take(self, arrival: Arrival) -> list[Arrival]:
        """Note a message's sensors. Returns the messages that can now be aligned."""
        source, topic, payload, _, _ = arrival
        readings = self._decoders[source].readings(topic, payload)
        numeric = (name for name, value, _ in readings if value < float("inf"))
        names = dict.fromkeys(name for name in numeric if name != self._running)
        if self._first_round and not names:  # junk would never end the round
            return []
        self._first_round &= self._names.keys().isdisjoint(names) and len(self._held) < MAX_SENSORS
        if len(self._names.keys() | names) <= MAX_SENSORS:
            self._names |= names
        self._held.append(arrival)
        if self._first_round:
            return []
        released, self._held = self._held, []
        return released
