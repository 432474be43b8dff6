"""Protobuf messages as plain values, and back."""

import re
from typing import Any

from google.protobuf.descriptor import EnumDescriptor, FieldDescriptor
from google.protobuf.message import Message


def message_fields(values: dict[str, Any], descriptor: Any) -> dict[str, Any]:
    def convert(value: Any, field: FieldDescriptor) -> Any:
        if field.enum_type:
            return _prefix(field.enum_type) + value.upper()
        return message_fields(value, field.message_type) if field.message_type else value

    return {
        name: _each(convert, value, descriptor.fields_by_name[name])
        for name, value in values.items()
        if value is not None
    }


def record_fields(message: Message) -> dict[str, Any]:
    def convert(value: Any, field: FieldDescriptor) -> Any:
        if field.enum_type:
            known = field.enum_type.values_by_number.get(value)
            return known.name.removeprefix(_prefix(field.enum_type)).lower() if known else value
        return record_fields(value) if field.message_type else value

    fields: Any = message.DESCRIPTOR.fields
    return {
        field.name: _each(convert, getattr(message, field.name), field)
        for field in fields
        if not field.GetOptions().deprecated
        and (not field.has_presence or message.HasField(field.name))
    }


def _each(convert: Any, value: Any, field: Any) -> Any:
    if field.message_type and field.message_type.GetOptions().map_entry:
        inner = field.message_type.fields_by_name["value"]
        return {key: convert(value[key], inner) for key in sorted(value)}
    if field.is_repeated:
        return [convert(item, field) for item in value]
    return convert(value, field)


def _prefix(enum: EnumDescriptor) -> str:
    """TaskKind's values start with TASK_KIND_."""
    return re.sub("(?<=.)(?=[A-Z])", "_", enum.name).upper() + "_"
