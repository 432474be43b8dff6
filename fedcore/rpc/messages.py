"""Records and protobuf messages have the same field names, so one translation serves them all."""

from typing import TypeVar

from google.protobuf.message import Message
from pydantic import ValidationError

from fedcore.errors import InvalidInput
from fedcore.record import Record
from fedcore.rpc.fields import message_fields, record_fields
from fedcore.system.run_folder import AnyRecord

AnyMessage = TypeVar("AnyMessage", bound=Message)


def to_message(record: Record, kind: type[AnyMessage]) -> AnyMessage:
    return kind(**message_fields(record.model_dump(), kind.DESCRIPTOR))


def from_message(message: Message, kind: type[AnyRecord]) -> AnyRecord:
    try:
        return kind.model_validate(record_fields(message))
    except ValidationError as error:
        first = error.errors()[0]
        place = ".".join(map(str, first["loc"]))
        raise InvalidInput(f"{message.DESCRIPTOR.name} {place}: {first['msg']}.") from None
