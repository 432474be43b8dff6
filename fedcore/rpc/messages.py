"""Records and protobuf messages have the same field names, so one translation serves them all."""

import re
from typing import Any, TypeVar

from google.protobuf.descriptor import EnumDescriptor, FieldDescriptor
from google.protobuf.message import Message
from pydantic import ValidationError

from fedcore.errors import InvalidInput
from fedcore.record import Record

AnyMessage = TypeVar("AnyMessage", bound=Message)
AnyRecord = TypeVar("AnyRecord", bound=Record)


def to_message(record: Record, kind: type[AnyMessage]) -> AnyMessage:
    return kind(**_message_fields(record.model_dump(mode="json"), kind.DESCRIPTOR))


def from_message(message: Message, kind: type[AnyRecord]) -> AnyRecord:
    try:
        return kind.model_validate(_record_fields(message))
    except ValidationError as error:
        first = error.errors()[0]
        place = ".".join(map(str, first["loc"]))
        raise InvalidInput(f"{message.DESCRIPTOR.name} {place}: {first['msg']}.") from None


def _message_fields(values: dict[str, Any], descriptor: Any) -> dict[str, Any]:
    def convert(value: Any, field: FieldDescriptor) -> Any:
        if field.enum_type:
            return _prefix(field.enum_type) + value.upper()
        return _message_fields(value, field.message_type) if field.message_type else value

    return {
        name: _each(convert, value, descriptor.fields_by_name[name])
        for name, value in values.items()
        if value is not None
    }


def _record_fields(message: Message) -> dict[str, Any]:
    def convert(value: Any, field: FieldDescriptor) -> Any:
        if field.enum_type:
            known = field.enum_type.values_by_number.get(value)
            return known.name.removeprefix(_prefix(field.enum_type)).lower() if known else value
        return _record_fields(value) if field.message_type else value

    fields: Any = message.DESCRIPTOR.fields
    return {
        field.name: _each(convert, getattr(message, field.name), field)
        for field in fields
        if not field.has_presence or message.HasField(field.name)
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
