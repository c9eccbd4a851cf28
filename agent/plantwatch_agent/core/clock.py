"""One timeline for an asset, from devices whose clocks may be wrong.

A sample dated near the asset's present is passed on. Any other is held back until what follows
shows which of three things happened:
- Its device goes back to the present: the sample was a stray, and is refused.
- Its device goes on from the new time while the rest stay: that device's clock is wrong, and an
  offset brings its samples to the present from then on.
- Most devices go on from the new time: there was a gap or a step, and the timeline follows.
"""

import math
from collections import Counter
from dataclasses import dataclass, field

from plantwatch_agent.core.aligner import GAP, Aligner
from plantwatch_agent.core.readings import Sample

UNTIMED_SLACK = 3600.0  # seconds that count as near, where there is no period
REDELIVERED = 50  # more old samples in a row than a broker sends again after a reconnect
FIRST_AHEAD = 86_400.0  # seconds past our own clock from which a first sample needs confirming
MAX_HELD = 10_000
MAX_DEVICES = 10_000
_ARRIVAL = ""  # the agent's own clock is a device like any other


@dataclass(slots=True)
class _Device:
    offset: float = 0.0
    seen: float = -math.inf  # its last place on the timeline
    held: list[tuple[int, float, Sample]] = field(default_factory=list)  # order, time, sample
    held_since: float = 0.0  # monotonic
    passed_before: int = 0  # how many samples the timeline had taken by then


class Clock:
    def __init__(self, aligner: Aligner, period: float | None) -> None:
        self.dropped: Counter[str] = Counter()
        self._aligner, self._add = aligner, aligner.former.add
        self._slack = max(GAP * period, 1.0) if period else UNTIMED_SLACK
        self._wait = min(self._slack, 30.0)
        self._devices: dict[str, _Device] = {}
        self._payloads_have_time = False
        self._latest = -math.inf  # the timeline's newest time, and when that came (monotonic)
        self._latest_at = 0.0
        self._passed = self._order = self._held = 0

    @property
    def offsets(self) -> dict[str, float]:
        """The seconds by which each device with a wrong clock is corrected."""
        return {name: device.offset for name, device in self._devices.items() if device.offset}

    def present(self, now: float, wall: float) -> float:
        """The time now, on the asset's timeline."""
        return wall if self._latest == -math.inf else self._latest + now - self._latest_at

    def add(self, name: str, sample: Sample, now: float, wall: float) -> None:
        """Pass a device's sample to the aligner, at once or when its time is understood."""
        time = sample.time
        if time is not None:
            self._payloads_have_time = True
        elif self._payloads_have_time:
            self._add(self.present(now, wall), sample.columns, sample.values, now)
            return
        else:
            name, time = _ARRIVAL, wall
        if not self._passed and time <= wall + FIRST_AHEAD:
            self._latest, self._latest_at = time, now
        self._place(self._devices.get(name) or self._meet(name), time, sample, now)

    def _meet(self, name: str) -> _Device:
        if len(self._devices) >= MAX_DEVICES:
            self._refuse(self._devices.pop(next(iter(self._devices))))
        return self._devices.setdefault(name, _Device())

    def _place(self, device: _Device, time: float, sample: Sample, now: float) -> None:
        earliest = self._latest - self._slack
        furthest = self._latest + now - self._latest_at + self._slack
        if not earliest <= time + device.offset <= furthest:
            if not earliest <= time <= furthest:
                self._hold(device, time, sample, now)
                return
            device.offset = 0.0  # its clock was set right
        if device.held:
            self._refuse(device)
        device.seen = time = time + device.offset
        if time > self._latest:
            self._latest, self._latest_at = time, now
        self._passed += 1
        self._add(time, sample.columns, sample.values, now)

    def _hold(self, device: _Device, time: float, sample: Sample, now: float) -> None:
        if device.held and not self._goes_on(device, time):
            self._refuse(device)
        if not device.held:
            device.held_since, device.passed_before = now, self._passed
        self._order += 1
        self._held += 1
        device.held.append((self._order, time, sample))
        if self._held > MAX_HELD and time <= device.held[0][1]:
            self._refuse(device)
        elif self._held > MAX_HELD or self._is_lasting(device, now):
            self._resolve(device, now)

    def _goes_on(self, device: _Device, time: float) -> bool:
        first = device.held[0][1]
        return time >= first - self._slack and not first < self._latest - device.offset < time

    def _is_lasting(self, device: _Device, now: float) -> bool:
        first, last = device.held[0][1], device.held[-1][1]
        if last <= first:
            return False
        if first + device.offset > self._latest:
            return True
        # Old times may be late or repeated samples, which stop by themselves.
        waited = now - device.held_since >= self._wait and len(device.held) >= 3
        return waited or len(device.held) >= REDELIVERED

    def _resolve(self, device: _Device, now: float) -> None:
        recent = self._latest - 4 * self._slack
        moved = [other for other in self._devices.values() if other.held]
        stayed = sum(not other.held and other.seen >= recent for other in self._devices.values())
        timeline_goes_on = self._passed > device.passed_before
        waited = now - device.held_since >= self._wait or self._held > MAX_HELD
        if len(moved) > stayed or (waited and not timeline_goes_on):
            self._follow(device.held[0][1] + device.offset, moved, now)
        elif timeline_goes_on and (waited or len(device.held) >= 3):
            _, time, sample = device.held.pop()
            self._held -= 1
            self._refuse(device)
            device.offset = self._latest - time
            self._place(device, time, sample, now)

    def _follow(self, time: float, moved: list[_Device], now: float) -> None:
        if time < self._latest:
            self._aligner.restart()
        self._latest, self._latest_at = time, now
        released = sorted((*held, device) for device in moved for held in device.held)
        for device in moved:
            device.held = []
        self._held = 0
        for _, its_time, sample, device in released:
            self._place(device, its_time, sample, now)

    def _refuse(self, device: _Device) -> None:
        for _, time, _ in device.held:
            ahead = time + device.offset > self._latest
            self.dropped["samples dated ahead" if ahead else "late samples"] += 1
        self._held -= len(device.held)
        device.held = []
