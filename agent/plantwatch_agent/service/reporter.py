"""Events from the panels to the disk, and only then to the broker.

An event leaves the outbox once the broker has confirmed it, so delivery is at least once and in
order. Each alarm's retained state is published as it changes, and again on every connection.
"""

import logging
from collections.abc import Iterable
from dataclasses import replace
from itertools import islice

import msgspec

from plantwatch_agent.adapters.journal import Journal, Letter, Record
from plantwatch_agent.adapters.link import Link
from plantwatch_agent.core.alarms import KINDS, Event, Panel
from plantwatch_agent.service.messages import alarm_payload, asset_topic, event_payload

log = logging.getLogger(__name__)

IN_FLIGHT = 20
REFUSED_SECONDS = 10.0  # before an event that the broker refused is offered again


class _Numbered(msgspec.Struct):
    seq: int


class Reporter:
    def __init__(self, journal: Journal, status_topic: str) -> None:
        self.status_topic = status_topic
        self.problem: str | None = None
        self._journal = journal
        self._panels: dict[str, Panel] = {}
        self._states: list[Letter] = []  # to publish after the next commit
        self._outdated: set[str] = set()  # assets whose retained states the broker may lack
        self._in_flight: dict[int, int] = {}  # the outbox's number, by message id
        self._resume_at = 0.0

    def panel(self, asset: str, now: float, wall: float) -> Panel:
        """The asset's alarms, as they were when the agent last ran."""
        if asset not in self._panels:
            record = self._journal.record(asset)
            panel = self._panels[asset] = Panel()
            panel.restore(record.alarms, now, wall)
            panel.announced = record.announced
            self._outdated.add(asset)
        return self._panels[asset]

    def keep_only(self, assets: Iterable[str]) -> None:
        """Withdraw the retained states of assets that are no longer watched."""
        for asset in self._panels.keys() - set(assets):
            self._states += [Letter(asset_topic(asset, f"alarm/{kind}"), b"") for kind in KINDS]
            self._outdated.discard(asset)
            del self._panels[asset]

    def collect(self, asset: str) -> None:
        """Number the panel's new events, and put them in the journal with the state they led to."""
        panel = self._panels[asset]
        if not panel.events:
            return
        seq = self._journal.record(asset).seq
        for event in panel.take_events():
            seq += 1
            _log(asset, event)
            self._journal.post(
                Letter(asset_topic(asset, "events"), event_payload(asset, seq, event))
            )
            if event.alarm:
                state = alarm_payload(asset, event.kind, event.alarm, seq, self.status_topic)
                self._states.append(Letter(asset_topic(asset, f"alarm/{event.kind}"), state))
        self._journal.set_record(asset, Record(seq, panel.announced, dict(panel.alarms)))

    def reconnected(self) -> None:
        self._in_flight.clear()
        self._outdated = set(self._panels)

    def echo(self, asset: str, payload: bytes) -> None:
        """Take note of one of our own retained states, as the broker has it.

        It may have been erased. Or it may know a later `seq` than our disk, which had failed.
        """
        record = self._journal.record(asset)
        try:
            seq = msgspec.json.decode(payload, type=_Numbered).seq
        except (msgspec.DecodeError, ValueError, RecursionError):
            self._outdated.add(asset)
            return
        if record.seq < seq < 2**53:
            self._journal.set_record(asset, replace(record, seq=seq))
            self._outdated.add(asset)

    def publish(self, link: Link, now: float) -> None:
        if link.answers:
            self._take_answers(link, now)
        self._journal.commit(now)
        states, self._states = self._states, []
        if not link.subscribed:  # by then the broker has told us the states that it had
            return
        if self._outdated:
            states += [letter for asset in self._outdated for letter in self._current(asset)]
            self._outdated = set()
        if self._journal.outbox and now >= self._resume_at:
            self._send_events(link)
        for topic, payload in states:
            if link.deliver(topic, payload, retain=True) is None:
                self._outdated = set(self._panels)

    def _current(self, asset: str) -> list[Letter]:
        seq = self._journal.record(asset).seq
        return [
            Letter(
                asset_topic(asset, f"alarm/{kind}"),
                alarm_payload(asset, kind, alarm, seq, self.status_topic),
            )
            for kind, alarm in self._panels[asset].alarms.items()
        ]

    def _send_events(self, link: Link) -> None:
        sent = set(self._in_flight.values())
        for number, letter in islice(self._journal.outbox.items(), IN_FLIGHT):
            if number not in sent:
                if (mid := link.deliver(*letter)) is None:
                    return
                self._in_flight[mid] = number

    def _take_answers(self, link: Link, now: float) -> None:
        for mid, taken in link.answers.items():
            number = self._in_flight.pop(mid, None)
            if number is not None and taken:
                self._journal.remove(number)
                self.problem = None
            elif number is not None:
                self.problem = "the broker refuses our events; they wait in the outbox"
                self._resume_at = now + REFUSED_SECONDS
        link.answers.clear()


def _log(asset: str, event: Event) -> None:
    message = event.alarm.message if event.alarm else event.details.get("message", "")
    level = logging.WARNING if event.event == "raised" else logging.INFO
    log.log(level, "%s: %s %s. %s", asset, event.kind, event.event, message)
