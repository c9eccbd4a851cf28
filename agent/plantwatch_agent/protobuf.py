"""Protobuf classes built at import from a small table, for formats of which we read few fields."""

from collections.abc import Mapping
from typing import Any

from google.protobuf import descriptor_pb2, descriptor_pool, message_factory

_Field = descriptor_pb2.FieldDescriptorProto


def message_class(messages: Mapping[str, Mapping[str, tuple[int, str]]]) -> Any:
    """The class of the first message.

    Each field has its number and type, where * marks a repeated one. A message's single fields that
    are named *_value are alternatives.
    """
    file = descriptor_pb2.FileDescriptorProto(name="schema.proto", syntax="proto2")
    for message_name, fields in messages.items():
        message = file.message_type.add(name=message_name)
        for name, (number, kind) in fields.items():
            label = _Field.LABEL_REPEATED if kind[0] == "*" else _Field.LABEL_OPTIONAL
            field = message.field.add(name=name, number=number, label=label)
            if (kind := kind.lstrip("*")) in messages:
                field.type, field.type_name = _Field.TYPE_MESSAGE, f".{kind}"
            else:
                field.type = _Field.Type.Value(f"TYPE_{kind.upper()}")
            if name.endswith("_value") and label == _Field.LABEL_OPTIONAL:
                field.oneof_index = 0
                if not message.oneof_decl:
                    message.oneof_decl.add(name="value")
    pool = descriptor_pool.DescriptorPool()
    pool.Add(file)
    return message_factory.GetMessageClass(pool.FindMessageTypeByName(next(iter(messages))))
