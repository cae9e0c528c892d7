"""libcpcd's failures, as exceptions."""

from __future__ import annotations

import errno

# Of enum Code in cpcd.proto: the subcodes of illumos, BAD_SPEC and NOT_SUPPORTED.
_CODES_OF_EVENTS = {*range(1, 9), 34, 39}
_ERRORS_OF_DAEMON = {errno.ECONNRESET, errno.ETIMEDOUT, errno.EPROTO, errno.EPROTONOSUPPORT}


class Error(OSError):
    """Its text is a sentence with the cause and the remedy."""

    code: int = 0
    """The daemon's Code in cpcd.proto, or 0 if it has none."""

    event: str | None = None
    """The request at fault, as it was typed."""

    def __str__(self) -> str:
        return self.strerror or super().__str__()


class EventError(Error, ValueError):
    """The events are misspelt or unknown, or cannot be counted here."""


class DeniedError(Error, PermissionError):
    """The caller lacks a grant."""


class DaemonError(Error, ConnectionError):
    """The daemon cannot be reached, or has stopped."""


def kind_of_error(number: int, code: int) -> type[Error]:
    if code in _CODES_OF_EVENTS:
        return EventError
    if number == errno.EACCES:
        return DeniedError
    return DaemonError if number in _ERRORS_OF_DAEMON else Error
