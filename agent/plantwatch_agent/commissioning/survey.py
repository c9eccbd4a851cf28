"""What a broker carries: a bounded sample of each topic's messages, and the readings in them."""

import math
import time
from collections import Counter
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import Self

from paho.mqtt.client import MQTTMessage
from pydantic import ValidationError

from plantwatch_agent.commissioning.guessing import Keys, guess_keys
from plantwatch_agent.payloads.decoder import BadMessage, Decoder, make_decoder
from plantwatch_agent.payloads.parsing import MAX_BYTES
from plantwatch_agent.payloads.repeats import REPEATED
from plantwatch_agent.payloads.source import SPARKPLUG_PREFIX, Source
from plantwatch_agent.payloads.topics import PLACEHOLDER
from plantwatch_agent.service.messages import ROOT

MAX_TOPICS = 20_000
CLOCK_SLACK = 120.0  # seconds by which a source's clock may differ from ours
_KEPT_MESSAGES = 200  # of one topic, on which many devices may take turns
_KEPT_BYTES = 16 << 20  # in all; past half of it, only each topic's first message is kept
_OVERHEAD = 200  # bytes that keeping a message costs beside its text


@dataclass(frozen=True)
class Stream:
    """One topic, or one Sparkplug node, and how to read it."""

    topic: str
    keys: Keys  # of its `Source`, without the topic
    single: bool  # it carries one sensor, which only the topic names
    values: dict[str, float]  # the latest good value of each field, or BAD
    messages: int  # not counting retained ones
    note: str | None  # why it has no values
    devices: frozenset[str]  # of a Sparkplug node
    clock_lead: float | None  # of its own time over this device's, in seconds

    @property
    def has_local_time(self) -> bool:
        """Whether its clock is off by about the offset of a time zone."""
        halves = abs(self.clock_lead or 0.0) / 1800
        return 0.5 < halves < 28.5 and abs(halves - round(halves)) * 1800 < CLOCK_SLACK

    def untimed(self) -> Self:
        return replace(self, keys={k: v for k, v in self.keys.items() if k != "time_field"})


@dataclass
class _Sample:
    kept: list[tuple[str, bytes]] = field(default_factory=list)
    live: int = 0
    kept_at: float | None = None  # when the last of them came, unless it was retained


class Survey:
    def __init__(self) -> None:
        self.overflowed = False  # some topics were left out
        self._samples: dict[str, _Sample] = {}
        self._bytes = 0

    @property
    def nodes(self) -> set[str]:
        """The Sparkplug nodes heard, each as a source's topic."""
        return {topic for topic in self._samples if topic.startswith(SPARKPLUG_PREFIX)}

    def add(self, message: MQTTMessage) -> None:
        topic, payload = message.topic, bytes(message.payload[: MAX_BYTES + 1])
        name = _stream_of(topic)
        if name is None:
            return
        if name not in self._samples:
            if len(self._samples) >= MAX_TOPICS or self._bytes > _KEPT_BYTES:
                self.overflowed = True
                return
            self._samples[name] = _Sample()
        sample = self._samples[name]
        sample.live += not message.retain
        room = len(sample.kept) < _KEPT_MESSAGES and self._bytes < _KEPT_BYTES / 2
        if room or not sample.kept or ("BIRTH/" in topic and self._bytes < _KEPT_BYTES):
            sample.kept.append((topic, payload))
            sample.kept_at = None if message.retain else time.time()
            self._bytes += len(topic) + len(payload) + _OVERHEAD

    def streams(self) -> list[Stream]:
        guesses = {topic: self._guess(topic) for topic in sorted(self._samples)}
        # A tag that is bad all the while cannot show which quality is good, but its fellows can.
        votes = Counter(
            (keys["quality_field"], type(*keys["good_quality"]), *keys["good_quality"])
            for keys, single in guesses.values()
            if single and "quality_field" in keys
        )
        good = {(path, kind): code for (path, kind, code), _ in reversed(votes.most_common())}
        streams = []
        for topic, (keys, single) in guesses.items():
            if single and "quality_field" in keys:
                keys["good_quality"] = [good[keys["quality_field"], type(*keys["good_quality"])]]
            with suppress(ValidationError):  # a topic that no config can name, such as a/{b}
                streams.append(self._stream(topic, keys, single))
        return streams

    def _guess(self, topic: str) -> tuple[Keys, bool]:
        if topic.startswith(SPARKPLUG_PREFIX):
            return {"time_field": "timestamp"}, False
        return guess_keys(topic, [payload for _, payload in self._samples[topic].kept])

    def _stream(self, topic: str, keys: Keys, single: bool) -> Stream:
        sample = self._samples[topic]
        source = Source.model_validate({"topic": topic, **keys})
        if single:
            source = source.model_copy(update={"topic": PLACEHOLDER})
        decoder = make_decoder(source, [])
        values, newest, note = _latest_values(decoder, sample.kept)
        if decoder.problems[REPEATED]:  # its times are of each value's last change
            keys = keys | {"on_change": True}
        lead = newest - sample.kept_at if newest and sample.kept_at else None
        is_node = topic.startswith(SPARKPLUG_PREFIX)
        devices = frozenset(d for sent, _ in sample.kept if is_node for d in sent.split("/")[4:5])
        return Stream(topic, keys, single, values, sample.live, note, devices, lead)


def _stream_of(topic: str) -> str | None:
    if topic.startswith(f"{ROOT}/") or not topic.isprintable():
        return None
    if not topic.startswith(SPARKPLUG_PREFIX):
        return topic
    levels = topic.split("/")
    if len(levels) < 4 or not all(levels) or "{" in topic:
        return None
    return f"{SPARKPLUG_PREFIX}{levels[1]}/+/{levels[3]}"


def _latest_values(
    decoder: Decoder, messages: list[tuple[str, bytes]]
) -> tuple[dict[str, float], float, str | None]:
    """The values, their newest time or 0, and why there are none."""
    values: dict[str, float] = {}
    newest, note = 0.0, "no numbers"
    for topic, payload in messages:
        try:
            readings = decoder.readings(topic, payload)
        except BadMessage as error:
            note = error.cause
            continue
        for name, value, at in readings:
            newest = max(newest, at or 0.0)
            if name.isprintable() and (math.isfinite(value) or name not in values):
                values[name] = value
    return values, newest, None if values else decoder.note or note
