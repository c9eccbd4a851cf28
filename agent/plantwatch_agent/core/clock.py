"""One timeline for an asset, from devices whose clocks may be wrong.

A sample dated near the asset's present is passed on. Any other is held back until what follows
shows which of three things happened:
- Its device goes back to the present: the sample was a stray, and is refused.
- Its device goes on from the new time while the rest stay: that device's clock is wrong, and an
  offset brings its samples to the present from then on.
  But one that outruns the rest is catching up after an outage, and its old samples are late.
- Most devices go on from the new time: there was a gap or a step, and the timeline follows.
- Nothing follows, and most devices have moved to a time that is already past: a gap in a backlog.

A live source cannot go on from an old time faster than time passes. One that does is sending its
buffer again, and is refused however long that is.
"""

import math
from collections import Counter
from dataclasses import dataclass, field

from plantwatch_agent.core.aligner import GAP, Aligner
from plantwatch_agent.core.readings import Sample

UNTIMED_SLACK = 5.0  # seconds that count as near, where there is no period
PAUSE = 1.0  # seconds after which nothing more is taken to be on its way
LONGEST_GAP = 30 * 86_400.0  # seconds; a longer one always needs a second sample
INSTANT = 1e-6  # seconds between the arrival times of messages that were read together
REDELIVERED = 50  # more old samples in a row than a broker sends again after a reconnect
FIRST_AHEAD = 86_400.0  # seconds past our own clock from which a first sample needs confirming
LIVE_SECONDS = 30.0  # for which a timeline must keep pace with our own clock to count as live
LIVE_SLACK = 15.0  # seconds by which it may stray from that pace, as with a batch every ten
LONGEST_RESEND = 86_400.0  # seconds
MAX_HELD = 10_000
MAX_DEVICES = 10_000
_ARRIVAL = ""  # the agent's own clock is a device like any other


@dataclass(slots=True)
class _Device:
    name: str
    offset: float = 0.0
    corrected_at: float = -math.inf  # monotonic
    seen: float = -math.inf  # its last place on the timeline
    held: list[tuple[int, float, Sample]] = field(default_factory=list)  # order, time, sample
    held_since: float = 0.0  # monotonic
    passed_before: int = 0  # how many samples the timeline had taken by then
    latest_before: float = 0.0  # and its newest time


class Clock:
    def __init__(self, aligner: Aligner, period: float | None) -> None:
        self.dropped: Counter[str] = Counter()
        self.offsets: dict[str, float] = {}  # seconds, for each device whose clock is corrected
        self._aligner, self._add = aligner, aligner.former.add
        self.fresh_at = -math.inf  # monotonic: when a sample last came with a new time
        self._period = period
        self._behind = self._ahead = max(GAP * period, 1.0) if period else UNTIMED_SLACK
        self._landed = -math.inf  # where the timeline last jumped to
        self._wait = min(self._ahead, 30.0)
        self._arrived = self._guessed = -math.inf
        self._devices: dict[str, _Device] = {}
        self._payloads_have_time = False
        self.latest = -math.inf  # the timeline's newest time, and when that came (monotonic)
        self.latest_at = 0.0
        self._lead = math.nan  # of the timeline over the monotonic clock
        self._lead_since = 0.0
        self._passed = self._order = self._held = 0

    def present(self, now: float, wall: float) -> float:
        """The time now, on the asset's timeline."""
        return wall if self.latest == -math.inf else self.latest + now - self.latest_at

    def add(self, name: str, sample: Sample, now: float, wall: float) -> None:
        """Pass a device's sample to the aligner, at once or when its time is understood."""
        time = sample.time
        if time is not None:
            self._payloads_have_time = True
        elif self._payloads_have_time:
            self.fresh_at = now
            self.add_undated(self.present(now, wall), sample, now)
            return
        else:
            time = self._arrived + INSTANT if wall <= self._arrived < wall + PAUSE else wall
            name, self._arrived = _ARRIVAL, time
        if not self._passed and time <= wall + FIRST_AHEAD:
            self.latest, self.latest_at, self.fresh_at = time, now, now
        self._place(self._devices.get(name) or self._meet(name), time, sample, now)

    def add_undated(self, time: float, sample: Sample, now: float) -> None:
        """Place a sample that came at about `time` after all that came before it."""
        last = max(self.latest, self._guessed if self._guessed < time + PAUSE else -math.inf)
        self._guessed = max(time, last + INSTANT)
        self._aligner.former.add_undated(self._guessed, sample.columns, sample.values, now)

    def tick(self, now: float, wall: float) -> None:
        """Pass on the samples that follow a gap, where no later one comes to confirm them."""
        self._follow_pace()
        if not self._held:
            return
        moved, stayed = self._sides()
        last = [device for device in moved if device.passed_before == self._passed]
        if len(last) > stayed and now - max(device.held_since for device in last) >= PAUSE:
            time = min(device.held[0][1] + device.offset for device in last)
            if self.latest < time <= min(self.latest + LONGEST_GAP, wall):
                self._follow(time, moved, now)

    def _meet(self, name: str) -> _Device:
        if len(self._devices) >= MAX_DEVICES:
            self._refuse(oldest := self._devices.pop(next(iter(self._devices))))
            self._shift(oldest, 0.0)
        return self._devices.setdefault(name, _Device(name))

    def _shift(self, device: _Device, offset: float) -> None:
        device.offset = self.offsets[device.name] = offset
        if not offset:
            del self.offsets[device.name]

    def _place(self, device: _Device, time: float, sample: Sample, now: float) -> None:
        earliest = self.latest - self._behind
        furthest = self.latest + now - self.latest_at + self._ahead
        if not earliest <= time + device.offset <= furthest:
            if not earliest <= time <= furthest:
                self._hold(device, time, sample, now)
                return
            self._shift(device, 0.0)  # its clock was set right
        elif device.offset and now - device.corrected_at < PAUSE:
            # The present is the end of its batch, not the start.
            self._shift(device, min(device.offset, self.latest - time))
        if device.held:
            self._refuse(device)
        device.seen = time = time + device.offset
        if time > self.latest:
            self.latest, self.latest_at, self.fresh_at = time, now, now
        self._passed += 1
        self._add(time, sample.columns, sample.values, now)

    def _hold(self, device: _Device, time: float, sample: Sample, now: float) -> None:
        if device.held and not self._goes_on(device, time):
            self._refuse(device)
        if not device.held:
            device.held_since, device.passed_before = now, self._passed
            device.latest_before = self.latest
        if not device.held or time > device.held[-1][1]:
            self.fresh_at = now
        self._order += 1
        self._held += 1
        device.held.append((self._order, time, sample))
        full = self._held > MAX_HELD
        if full and time <= device.held[0][1]:
            self._refuse(device)
        elif self._is_resend(device, now):
            if full or now - device.held_since >= self._wait:
                self._refuse(device)
        elif full or self._is_lasting(device, now):
            self._resolve(device, now)

    def _follow_pace(self) -> None:
        lead = self.latest - self.latest_at
        if not abs(lead - self._lead) <= max(LIVE_SLACK, self._ahead):
            self._lead, self._lead_since = lead, self.latest_at

    def _is_resend(self, device: _Device, now: float) -> bool:
        self._follow_pace()
        first, last = device.held[0][1], device.held[-1][1]
        return (
            self.latest_at - self._lead_since >= LIVE_SECONDS
            and 0 < self.latest - first - device.offset <= LONGEST_RESEND
            and last - first > 2 * (now - device.held_since) + self._ahead
        )

    def _goes_on(self, device: _Device, time: float) -> bool:
        first = device.held[0][1]
        return time >= first - self._behind and not first < self.latest - device.offset < time

    def _is_lasting(self, device: _Device, now: float) -> bool:
        first, last = device.held[0][1], device.held[-1][1]
        if last <= first:
            return False
        if first + device.offset > self.latest:
            return True
        # Old times may be late or repeated samples, which stop by themselves.
        waited = now - device.held_since >= self._wait and len(device.held) >= 3
        return waited or len(device.held) >= REDELIVERED

    def _sides(self) -> tuple[list[_Device], int]:
        """The devices that have left the present, and how many were lately heard in it."""
        devices, recent = self._devices.values(), self.latest - 4 * self._ahead
        moved = [device for device in devices if device.held]
        return moved, sum(not device.held and device.seen >= recent for device in devices)

    def _resolve(self, device: _Device, now: float) -> None:
        moved, stayed = self._sides()
        timeline_goes_on = self._passed > device.passed_before
        waited = now - device.held_since >= self._wait or self._held > MAX_HELD
        if len(moved) > stayed or (waited and not timeline_goes_on):
            self._follow(device.held[0][1] + device.offset, moved, now)
        elif timeline_goes_on and (waited or len(device.held) >= 3):
            self._correct(device, now)

    def _correct(self, device: _Device, now: float) -> None:
        """Bring a device to the present, if its clock runs at the pace of the rest."""
        span = device.held[-1][1] - device.held[0][1]
        if span > self.latest - device.latest_before + self._ahead:
            self._refuse(device)
            return
        _, time, sample = device.held.pop()
        self._held -= 1
        self._refuse(device)
        self._shift(device, self.latest - time)
        device.corrected_at = now
        self._place(device, time, sample, now)

    def _follow(self, time: float, moved: list[_Device], now: float) -> None:
        if time < self.latest:
            self._aligner.restart()
        elif not self._period and 0 <= self.latest - self._landed <= self._behind:
            # Two gaps in a row are the pace of a backlog.
            self._ahead = min(max(GAP * (time - self.latest), self._ahead), LONGEST_GAP)
        self._landed = time
        self.latest, self.latest_at = time, now
        released = sorted((*held, device) for device in moved for held in device.held)
        for device in moved:
            device.held = []
        self._held = 0
        for _, its_time, sample, device in released:
            self._place(device, its_time, sample, now)

    def _refuse(self, device: _Device) -> None:
        for _, time, _ in device.held:
            ahead = time + device.offset > self.latest
            self.dropped["samples dated ahead" if ahead else "late samples"] += 1
        self._held -= len(device.held)
        device.held = []
