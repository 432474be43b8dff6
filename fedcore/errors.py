"""Errors that a user or a caller can act on. Anything else is a bug and keeps its traceback."""


class FedmeritError(Exception):
    """Its message names the cause and, where there is one, the cure."""


class InvalidInput(FedmeritError):
    """A setting, a file or a request is wrong, and trying again will not help."""


class NotFound(FedmeritError):
    """The model, site or exam that was named is not here."""


class Refused(FedmeritError):
    """The caller may not do this."""


class OutOfTurn(FedmeritError):
    """The request is well formed but does not fit the present state, like a late upload."""


class Corrupted(FedmeritError):
    """Bytes were cut short or do not match their checksum. Sending them again may help."""


class Unreachable(FedmeritError):
    """Another service does not answer."""


class Incompatible(FedmeritError):
    """The other side is a version of fedmerit that this one cannot work with."""


class Untrusted(FedmeritError):
    """The server that answered is not of this federation."""
