"""From the streams on a broker to the sources of an asset.

Names match if they agree but for case, punctuation and folders. A near miss is never taken, as
FT101 and FT102 are different instruments.
"""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import takewhile
from typing import NamedTuple

from paho.mqtt.client import topic_matches_sub

from plantwatch_agent.commissioning.guessing import Keys, plain
from plantwatch_agent.commissioning.report import some
from plantwatch_agent.commissioning.survey import Stream
from plantwatch_agent.errors import UserError
from plantwatch_agent.payloads.source import SPARKPLUG_PREFIX
from plantwatch_agent.payloads.topics import PLACEHOLDER, TopicNames, unescape

_SEPARATOR = re.compile(r"[/.:\\]")
_EXACT, _ALIKE, _CORE_ALIKE = 3, 2, 1
_MOST_LEVELS = 8  # of a topic, in one name
_MOST_BRANCHES = 2
_RADIO = {"linkquality", "battery", "rssi"}  # what a wireless sensor tells of itself


@dataclass
class Feed:
    """A source to be written, with the field that feeds each of its sensors."""

    topic: str
    keys: Keys
    fields: dict[str, str] = field(default_factory=dict)

    def describe(self) -> str:
        return some(
            name if name == sent else f"{name} as {sent}" for name, sent in self.fields.items()
        )


class _Place(NamedTuple):
    """Where one piece of equipment has its readings."""

    topic: str
    stem: str  # what the names of its fields start with
    keys: str  # their repr: streams share a place only if they are read alike


class _Match(NamedTuple):
    strength: int
    field: str
    stream: Stream


def match_sensors(sensors: Sequence[str], streams: Sequence[Stream], asset: str) -> list[Feed]:
    """Few sources that feed as many of the sensors as can be found."""
    places = _places(sensors, streams)
    feeds: dict[tuple[str, str], Feed] = {}
    left, taken = set(sensors), set()

    def open_at(place: _Place) -> dict[str, _Match]:
        free = {name: match for name, match in places[place].items() if name in left}
        return {name: m for name, m in free.items() if (m.stream.topic, m.field) not in taken}

    def rank(place: _Place) -> tuple[int, bool, bool, int]:
        found = open_at(place).values()
        named = plain(asset) in map(plain, _SEPARATOR.split(f"{place.topic}/{place.stem}"))
        live = any(match.stream.messages for match in found)
        return len(found), named, live, sum(match.strength for match in found)

    while ranks := {place: rank(place) for place in places if open_at(place)}:
        best = max(ranks, key=ranks.__getitem__)
        found = open_at(best)
        rivals = [p for p in ranks if p != best and ranks[p] == ranks[best]]
        for rival in rivals:
            disputed = open_at(rival).keys() & found
            if disputed and not feeds:
                raise UserError(_two_places(best, rival, min(disputed)))
            left -= disputed
        found = open_at(best)
        for name, match in found.items():
            feed = feeds.setdefault((best.topic, best.keys), Feed(best.topic, match.stream.keys))
            feed.fields[name] = match.field
            taken.add((match.stream.topic, match.field))
        left -= found.keys()
    return [_tidied(feed, sensors) for feed in _merged(list(feeds.values()))]


def _two_places(first: _Place, second: _Place, sensor: str) -> str:
    one, other = (f"{p.topic} as {p.stem}..." if p.stem else p.topic for p in (first, second))
    return (
        f"{sensor!r} is both on {one} and on {other}. Narrow the search with --topic, or give "
        "as --name the part of the topic or field that tells this equipment from the other"
    )


def _places(sensors: Sequence[str], streams: Sequence[Stream]) -> dict[_Place, dict[str, _Match]]:
    """Each place's best field for each sensor. A field that suits two equally goes to neither."""
    wanted: defaultdict[str, list[tuple[str, int]]] = defaultdict(list)
    for sensor, core in zip(sensors, _cores(sensors), strict=True):
        wanted[plain(core)].append((sensor, _CORE_ALIKE))
        wanted[plain(sensor)].append((sensor, _ALIKE))
    places: defaultdict[_Place, dict[str, _Match]] = defaultdict(dict)
    for stream in streams:
        for topic, stem, sent, name in _spellings(stream):
            if not (candidates := wanted.get(plain(name))):
                continue
            place = _Place(topic, stem, repr(stream.keys))
            suited = {
                sensor: _EXACT if sensor == name else strength for sensor, strength in candidates
            }
            strength = max(suited.values(), default=0)
            best = [sensor for sensor in suited if suited[sensor] == strength]
            if len(best) == 1 and strength > places[place].get(best[0], (0,))[0]:
                places[place][best[0]] = _Match(strength, sent, stream)
    return places


def _cores(sensors: Sequence[str]) -> list[str]:
    """The names without the folders that they all start or end with, as Area1.FT101.PV."""
    split = [_SEPARATOR.split(sensor) for sensor in sensors]
    if len(split) > 1:
        start = len(_shared_start([parts[:-1] for parts in split]))
        end = len(_shared_start([parts[:start:-1] for parts in split]))
        split = [parts[start : len(parts) - end] for parts in split]
    return [".".join(parts) for parts in split]


def _shared_start(lists: Sequence[Sequence[str]]) -> list[str]:
    columns = zip(*lists, strict=False)
    return [column[0] for column in takewhile(lambda column: len(set(column)) == 1, columns)]


def _endings(name: str) -> Iterator[tuple[str, str]]:
    """The name cut in two after each folder: ("", "a/b") and ("a/", "b")."""
    for cut in (0, *(sign.end() for sign in _SEPARATOR.finditer(name))):
        yield name[:cut], name[cut:]


def _spellings(stream: Stream) -> Iterator[tuple[str, str, str, str]]:
    """Each way to see a reading: a source's topic, a stem, the field, and its name proper."""
    if stream.single:
        yield from _spellings_of_topic(stream.topic) if stream.values else ()
        return
    parent, slash, last = stream.topic.rpartition("/")
    measured = stream.values.keys() - _RADIO
    for sent in stream.values:
        device, _, rest = sent.partition("/")
        if device in stream.devices:
            yield stream.topic, "", sent, sent
            yield from ((f"{stream.topic}/{device}", a, rest, b) for a, b in _endings(rest))
            continue
        yield from ((stream.topic, stem, sent, name) for stem, name in _endings(sent))
        if last and not stream.topic.startswith(SPARKPLUG_PREFIX):  # the topic names a device
            for name in (f"{last}.{sent}", *([last] if measured == {sent} else [])):
                yield parent + slash + PLACEHOLDER, "", f"{last}.{sent}", name


def _spellings_of_topic(topic: str) -> Iterator[tuple[str, str, str, str]]:
    levels = topic.split("/")
    for end in range(len(levels), max(len(levels) - 2, 0), -1):  # a last level may be as /state
        for start in range(max(end - _MOST_LEVELS, 0), end):
            template = "/".join([*levels[:start], PLACEHOLDER, *levels[end:]])
            sent = unescape("/".join(levels[start:end]))
            yield from ((template, a, sent, b) for a, b in _endings(sent) if "/" not in a)


def _merged(feeds: Sequence[Feed]) -> Iterator[Feed]:
    """Sensors strewn over many branches of the topic tree read better as one list of topics."""
    alike: defaultdict[str, list[Feed]] = defaultdict(list)
    for feed in feeds:
        if PLACEHOLDER in feed.topic:
            alike[repr(feed.keys)].append(feed)
        else:
            yield feed
    for group in alike.values():
        if len(group) <= _MOST_BRANCHES:
            yield from group
            continue
        fields = {
            name: feed.topic.replace(PLACEHOLDER, sent)
            for feed in group
            for name, sent in feed.fields.items()
        }
        yield Feed(PLACEHOLDER, group[0].keys, fields)


def _tidied(feed: Feed, sensors: Sequence[str]) -> Feed:
    """In the model's order, and with an object that holds all the fields named only once."""
    fields = {name: feed.fields[name] for name in sensors if name in feed.fields}
    stem = next(sent.removesuffix(name) for name, sent in fields.items())
    shared = stem.endswith(".") and all(sent == stem + name for name, sent in fields.items())
    plain_json = PLACEHOLDER not in feed.topic and not feed.topic.startswith(SPARKPLUG_PREFIX)
    if shared and plain_json and feed.keys.keys() <= {"time_field", "records", "on_change"}:
        return Feed(feed.topic, feed.keys | {"value_field": stem[:-1]}, {n: n for n in fields})
    return Feed(feed.topic, feed.keys, fields)


def gather(streams: Sequence[Stream]) -> list[Feed]:
    """Every stream with numbers as a source, largest first, for recording without a model."""
    feeds = []
    singles: defaultdict[tuple[str, str], list[Stream]] = defaultdict(list)
    for stream in streams:
        if stream.values and stream.single:
            singles[stream.topic.split("/")[0], repr(stream.keys)].append(stream)
        elif stream.values:
            feeds.append(Feed(stream.topic, stream.keys, {name: name for name in stream.values}))
    for group in singles.values():
        topic = _template([stream.topic for stream in group])
        names = [TopicNames(topic).name_in(stream.topic) or "" for stream in group]
        feeds.append(Feed(topic, group[0].keys, {name: name for name in names}))
    return sorted(feeds, key=lambda feed: -len(feed.fields))


def heard_at(topic: str, streams: Sequence[Stream]) -> list[str]:
    """The fields that a source with this topic could read."""
    if PLACEHOLDER not in topic:
        matching = [s for s in streams if s.topic == topic or topic_matches_sub(topic, s.topic)]
        return [name for stream in matching if not stream.single for name in stream.values]
    names = TopicNames(topic)
    return [name for stream in streams if stream.values and (name := names.name_in(stream.topic))]


def _template(topics: Sequence[str]) -> str:
    """The topics' shared start and last level, around a placeholder for the rest."""
    split = [topic.split("/") for topic in topics]
    start = _shared_start([levels[:-1] for levels in split])
    shape = {(len(levels), levels[-1]) for levels in split}
    one_level_varies = len(topics) > 1 and shape == {(len(start) + 2, split[0][-1])}
    return "/".join([*start, PLACEHOLDER, *(split[0][-1:] if one_level_varies else [])])
