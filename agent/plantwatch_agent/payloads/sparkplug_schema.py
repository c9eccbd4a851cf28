"""The few fields of the Sparkplug B payload that we read, as a protobuf class built at import."""

import zlib
from contextlib import suppress
from typing import Any, NamedTuple

from google.protobuf.message import DecodeError

from plantwatch_agent.payloads.parsing import (
    MAX_BYTES,
    BadMessage,
    check_count,
    check_size,
    excerpt,
)
from plantwatch_agent.protobuf import message_class

MAX_ITEMS = 30_000  # metrics and properties in one message

# Text is read as bytes, so that a name that is not UTF-8 costs only its own metric.
METRIC = {
    "name": (1, "bytes"),
    "alias": (2, "uint64"),
    "timestamp": (3, "uint64"),
    "datatype": (4, "uint32"),
    "is_historical": (5, "bool"),
    "is_null": (7, "bool"),
    "properties": (9, "PropertySet"),
    "int_value": (10, "uint32"),
    "long_value": (11, "uint64"),
    "float_value": (12, "float"),
    "double_value": (13, "double"),
    "boolean_value": (14, "bool"),
    "string_value": (15, "bytes"),
    "template_value": (18, "Template"),
}
_MESSAGES = {
    "Payload": {
        "timestamp": (1, "uint64"),
        "metrics": (2, "*Metric"),
        "seq": (3, "uint64"),
        "uuid": (4, "bytes"),
        "body": (5, "bytes"),
    },
    "Metric": METRIC,
    "Template": {"metrics": (2, "*Metric"), "is_definition": (5, "bool")},
    "PropertySet": {"keys": (1, "*bytes"), "values": (2, "*PropertyValue")},
    "PropertyValue": {
        "int_value": (3, "uint32"),
        "long_value": (4, "uint64"),
        "boolean_value": (7, "bool"),
        "string_value": (8, "bytes"),
    },
}
# The bytes that can start the tag of field 2 (a metric or property) and of field 1 (a name).
_ITEM_TAGS, _NAME_TAGS = b"\x12\x92", b"\x0a\x8a"
_COMPRESSED = b"SPBV1.0_COMPRESSED"
_ZLIB_OR_GZIP = 32 + zlib.MAX_WBITS

Payload = message_class(_MESSAGES)


class Packet(NamedTuple):
    message: Any  # a Payload
    payload: bytes  # its bytes, not compressed


def parse_packet(payload: bytes) -> Packet:
    message = _parse(payload)
    if message.uuid != _COMPRESSED:
        return Packet(message, payload)
    with suppress(zlib.error):
        inflater = zlib.decompressobj(_ZLIB_OR_GZIP)
        body = inflater.decompress(message.body, MAX_BYTES + 1)
        if inflater.eof or len(body) > MAX_BYTES:
            return Packet(_parse(body), body)
    raise BadMessage("not Sparkplug", "the compressed body is cut off or damaged")


def _parse(payload: bytes) -> Any:
    check_size(payload)
    if len(payload) > MAX_ITEMS:
        check_count(payload, _ITEM_TAGS, MAX_ITEMS, "metrics and properties")
        check_count(payload, _NAME_TAGS, 3 * MAX_ITEMS, "names")
    try:
        message = Payload.FromString(payload)
        # Much that is not protobuf still parses, as fields that we do not know.
        if message.timestamp or message.metrics or message.body or message.HasField("seq"):
            return message
    except DecodeError:
        pass
    raise BadMessage("not Sparkplug", f"{excerpt(payload)} is cut off or malformed")
