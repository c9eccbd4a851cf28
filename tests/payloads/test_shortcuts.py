"""A fast path gives the samples, refusals and counts that the general reader gives."""

import json
import math
from random import Random

from plantwatch_agent.payloads import influx, sparkplug_floats
from plantwatch_agent.payloads.decoder import make_decoder
from plantwatch_agent.payloads.documents import DocumentReader
from plantwatch_agent.payloads.source import Source
from plantwatch_agent.payloads.values import to_number
from tests.payloads import wire
from tests.payloads.test_bad_input import NAMES, ODD_VALUES, T, damage, outcome

OPTIONS = [
    [{"topic": "p/a"}, {"topic": "p/a"}, {"topic": "p/{sensor}"}],
    [{}, {"time_field": "t"}, {"time_field": "t", "on_change": True}],
    [{}, {"records": "r"}],
    [{}, {}, {"id_field": "id"}],
    [{}, {"value_field": "v"}, {"value_field": "Payload"}],
    [{}, {}, {}, {"where": {"k": 1}}, {"where": {"k.d": "a", "k.e.f": "a"}}],
    [{}, {}, {}, *({"quality_field": q, "good_quality": [1]} for q in ("q", "q.d", "quality"))],
    [{}, {}, {"scale": 10}, {"only": ["a"]}, {"map": {"a": "value", "b": "Status"}}],
]
# Every key that means something to a source above, or to the reader itself.
KEYS = [*NAMES, "c", "d", "t", "r", "id", "v", "k", "k.d", "k.e", "e.f", "q", "q.d", "value"]
KEYS += ["Value", "Payload", "Status", "StatusCode", "quality", "Type", "Body"]
STRAYS = [*ODD_VALUES, "Bad", 2**31, {"Code": 2**31}, {"Value": 6, "t": T}, [{"a": 7, "t": T}]]


def usual_message(source, random):
    """A document in the shape that the source describes."""
    labels = {"t": T, "k": {"d": "a", "e": {"f": "a"}} if "k.d" in source.where else 1}
    if source.quality_field in ("q", "quality"):
        labels[source.quality_field] = 1
    reading = {source.value_field or "value": 1.5, **labels}
    row = {source.field_of(name): 1.5 + i for i, name in enumerate(NAMES)}
    if source.id_field:
        records = [{"id": name, **reading} for name in row]
        records += [{"id": "c", "d": 4, **reading}] * (random.random() < 0.2)
        return {"r": records} if source.records else records
    if "{" in source.topic:
        return reading if source.time_field else 1.5
    if source.records and source.value_field == "Payload":
        return {"r": [{"Payload": {name: {"Value": x, **labels} for name, x in row.items()}}]}
    return labels | ({source.value_field: row} if source.value_field else row)


def disturb(node, random):
    """The document with a few keys added or left out, and a few values replaced."""
    if random.random() < 0.02:
        return random.choice(STRAYS)
    if isinstance(node, dict):
        kept = {
            key: disturb(child, random) for key, child in node.items() if random.random() > 0.02
        }
        while random.random() < 0.25:
            kept[random.choice(KEYS)] = random.choice(STRAYS)
        return kept
    return [disturb(child, random) for child in node] if isinstance(node, list) else node


def share_taken(source, messages, monkeypatch):
    """Checks that both paths agree, and gives the share of messages that the fast one took."""
    fast, general = make_decoder(source, NAMES), make_decoder(source, NAMES)
    read = []
    with monkeypatch.context() as patch:
        spied = fast._reader
        patch.setattr(spied, "read", lambda *m: read.append(m) or DocumentReader.read(spied, *m))
        for message in messages:
            expected = outcome(general.decode_any_shape, *message), general.problems
            assert (outcome(fast.decode, *message), fast.problems) == expected, (source, message)
    return 1 - len(read) / len(messages)


def test_json_shortcuts_change_no_result(monkeypatch, sources=300):
    random, shares = Random(1), []
    for _ in range(sources):
        source = Source(**{k: v for group in OPTIONS for k, v in random.choice(group).items()})
        texts = [
            json.dumps(disturb(usual_message(source, random), random)).encode() for _ in range(60)
        ]
        texts += [damage(text, random) for text in texts[:10]]
        messages = [(random.choice(["p/a", "p/a", "p/c"]), text) for text in texts]
        shares.append(share_taken(source, messages, monkeypatch))
    assert sum(share > 0.2 for share in shares) > sources / 4


def odd_lines(random, count):
    bits = ["=", ",", " ", "i", "}", "{", "[", "]", "\t", "\n", "\\", "#", "k", "timestamp", "true"]
    for _ in range(count):
        line = f"m,k=v a=1.5,b=2i,i=-3e2,x=true {T}"
        while random.random() < 0.6:
            at = random.randrange(len(line))
            line = line[:at] + "".join(random.choices(bits, k=2)) + line[at + random.randrange(4) :]
        yield damage(line.encode(), random) if random.random() < 0.3 else line.encode()


def test_the_shortcut_for_a_line_changes_no_result(monkeypatch, rounds=5000):
    source = Source(topic="t", format="influx", time_field="timestamp", where={"tags.k": "v"})
    messages = [("t", line) for line in odd_lines(Random(2), rounds)]
    assert share_taken(source, messages, monkeypatch) > 0.2


def test_a_line_read_as_json_is_the_line_that_the_grammar_reads(rounds=5000):
    def numbers(record):
        return record and record | {
            "fields": {k: to_number(v) for k, v in record["fields"].items()}
        }

    assert influx._plain_record("m a=1\ti") is None  # JSON would pass over the tab
    taken = 0
    for sent in odd_lines(Random(3), rounds):
        line = sent.decode(errors="replace").strip()
        if quick := influx._plain_record(line):
            assert numbers(quick) == numbers(influx._record(line)), line
            taken += 1
    assert taken > rounds / 10


def sparkplug_traffic(random, count):
    names = [f"m{i}" for i in range(16)]
    kinds = [random.choice(["double"] * 8 + ["float", "int"]) for _ in names]
    birth = (wire.metric(n, alias=i, datatype=wire.INT16, int=1) for i, n in enumerate(names[1:]))
    yield "spBv1.0/g/NBIRTH/n", wire.payload(*birth)
    oddities = [{"null": True}, {"null": False}, {"historical": True}, {"quality": 0}]
    oddities += [{"time": None}, {"time": 7}, {"name": "m3"}, {"name": ""}, {"alias": None}]
    values = [
        {"double": math.nan},
        {"double": 2},
        {"float": 2},
        {"int": 65535},
        {"string": "on"},
        {},
    ]
    for _ in range(count):
        named, time = random.random() < 0.3, random.choice([None, T * 1000])
        metrics = []
        for i in random.choices(range(len(names)), k=12):
            keys = {"time": time, **({"name": names[i]} if named else {"alias": i})}
            keys |= random.choice(oddities) if random.random() < 0.03 else {}
            value = random.choice(values) if random.random() < 0.03 else {kinds[i]: 100 + i}
            metrics.append(wire.metric(**keys, **value))
        yield "spBv1.0/g/NDATA/n", wire.payload(*metrics, time=T * 1000 + 5)


def test_sparkplug_floats_read_in_bulk_are_those_read_one_by_one(monkeypatch, rounds=10):
    source, random = Source(topic="spBv1.0/g/+/n", time_field="timestamp"), Random(4)
    split, splits = sparkplug_floats.Floats.split, []

    def read(messages, splitter):
        monkeypatch.setattr(sparkplug_floats.Floats, "split", splitter)
        decoder = make_decoder(source, [f"m{i}" for i in range(12)])
        return [outcome(decoder.decode, *message) for message in messages], decoder.problems

    for _ in range(rounds):
        messages = list(sparkplug_traffic(random, 150))
        in_bulk = read(messages, lambda *given: splits.append(split(*given)) or splits[-1])
        assert in_bulk == read(messages, lambda *_: None)
    assert sum(bool(each and each.rest) for each in splits) > len(splits) / 5
