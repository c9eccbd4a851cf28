"""Sparkplug B bytes written by hand from the wire format, with no protobuf and none of our code."""

import struct

INT8, INT16, INT32, INT64, UINT8, UINT16, UINT32, UINT64 = range(1, 9)
FLOAT, DOUBLE, BOOLEAN, STRING, TEMPLATE = 9, 10, 11, 12, 19


def varint(number):
    out = bytearray()
    while number > 127:
        out.append(number & 127 | 128)
        number >>= 7
    return bytes([*out, number])


def number(field, value):
    return b"" if value is None else varint(field << 3) + varint(int(value))


def chunk(field, data):
    if data is None:
        return b""
    data = data.encode() if isinstance(data, str) else data
    return varint(field << 3 | 2) + varint(len(data)) + data


def metric(name=None, *, alias=None, time=None, datatype=None, quality=None, **fields):
    out = chunk(1, name) + number(2, alias) + number(3, time) + number(4, datatype)
    out += number(5, fields.get("historical")) + number(7, fields.get("null"))
    if quality is not None:
        unit, code = number(1, STRING) + chunk(8, "bar"), number(1, INT32) + number(3, quality)
        out += chunk(9, chunk(1, "engUnit") + chunk(1, "Quality") + chunk(2, unit) + chunk(2, code))
    out += number(10, fields.get("int")) + number(11, fields.get("long"))
    if "float" in fields:
        out += varint(12 << 3 | 5) + struct.pack("<f", fields["float"])
    if "double" in fields:
        out += varint(13 << 3 | 1) + struct.pack("<d", fields["double"])
    out += number(14, fields.get("boolean")) + chunk(15, fields.get("string"))
    if "members" in fields:
        members = b"".join(chunk(2, member) for member in fields["members"])
        out += chunk(18, members + number(5, fields.get("definition")))
    return out


def payload(*metrics, seq=None, time=None):
    return number(1, time) + b"".join(chunk(2, each) for each in metrics) + number(3, seq)
