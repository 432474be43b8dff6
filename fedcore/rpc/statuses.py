"""Errors cross the wire as status codes, and are the same errors on the other side."""

from collections.abc import Iterator
from contextlib import contextmanager

import grpc
from grpc import StatusCode

from fedcore import errors

CODES: dict[type[errors.FedmeritError], StatusCode] = {
    errors.InvalidInput: StatusCode.INVALID_ARGUMENT,
    errors.NotFound: StatusCode.NOT_FOUND,
    errors.Refused: StatusCode.PERMISSION_DENIED,
    errors.OutOfTurn: StatusCode.FAILED_PRECONDITION,
    errors.Corrupted: StatusCode.DATA_LOSS,
    errors.Unreachable: StatusCode.UNAVAILABLE,
}
ERRORS = {code: kind for kind, code in CODES.items()} | {
    StatusCode.CANCELLED: errors.Unreachable,
    StatusCode.DEADLINE_EXCEEDED: errors.Unreachable,
}


def code_of(error: errors.FedmeritError) -> StatusCode:
    return next(
        (code for kind, code in CODES.items() if isinstance(error, kind)), StatusCode.INTERNAL
    )


@contextmanager
def remote_errors() -> Iterator[None]:
    try:
        yield
    except grpc.RpcError as error:
        raise ERRORS.get(error.code(), errors.FedmeritError)(error.details()) from None
