"""count(), and the readings that it gives."""

from __future__ import annotations

import errno
import os
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack
from ctypes import byref, c_void_p
from types import TracebackType
from typing import Literal

from . import _library as lib
from ._errors import DaemonError, Error
from ._reading import Reading, reading_of


class Counts(Mapping[str, Reading]):
    """The readings of a `with` block that has ended, by the requests as they were typed. Letter case is ignored."""

    def __init__(self) -> None:
        self._readings: dict[str, Reading] | None = None
        self._failure: Error | None = None

    def _finished(self) -> dict[str, Reading]:
        if self._failure:
            raise self._failure
        if self._readings is None:
            raise RuntimeError("there are no readings until the `with` block has ended; read them after it")
        return self._readings

    def __getitem__(self, event: str) -> Reading:
        readings = self._finished()
        if event in readings:
            return readings[event]
        for typed, reading in readings.items():
            if typed.lower() == str(event).lower():
                return reading
        raise KeyError(f"{event} was not counted; there are readings of {', '.join(readings)}")

    def __iter__(self) -> Iterator[str]:
        return iter(self._finished())

    def __len__(self) -> int:
        return len(self._finished())

    def __repr__(self) -> str:
        return f"<cpcd.Counts {self._failure or self._readings or 'still counting'}>"


class count:
    """Counts events in a `with` block, which gives their Counts. Each argument is a spec in perf's syntax.

    The target is the calling thread, or with "process" all its present and future threads. With `inherit`, the threads
    and processes that the target starts in the block count too. `socket` is by default $CPCD_SOCKET, or the service's.
    """

    def __init__(self, *events: str, target: Literal["thread", "process"] = "thread", inherit: bool = False,
                 socket: str | os.PathLike[str] | None = None) -> None:
        if not events:
            raise TypeError('count() needs an event, as in count("instructions"); `cpcctl list` shows them')
        if target not in ("thread", "process"):
            raise ValueError(f'the target is "thread" or "process", not {target!r}')
        self._spec = b",".join(lib.c_text(event, "an event") for event in events)
        self._target = target
        self._flags = lib.BIND_INHERIT if inherit else 0
        self._socket = None if socket is None else lib.c_text(os.fspath(socket), "the socket")
        self._requests: list[str] = []
        self._handles = ExitStack()
        self._counts: Counts | None = None

    def _check(self, result: int, kind: type[Error] | None = None) -> None:
        if result < 0:
            raise lib.failure(result, self._requests, kind)

    def _make(self, new: Callable[..., int], free: Callable[[c_void_p], None], *arguments: object,
              kind: type[Error] | None = None) -> c_void_p:
        handle = c_void_p()
        self._handles.callback(free, handle)
        self._check(new(*arguments, byref(handle)), kind)
        return handle

    def _bind(self) -> None:
        events = self._make(lib.set_new, lib.set_free, self._spec)
        self._requests = [lib.text(lib.set_request(events, i)) for i in range(lib.set_size(events))]
        self._start = self._make(lib.buf_new, lib.buf_free, events)
        self._end = self._make(lib.buf_new, lib.buf_free, events)
        client = self._make(lib.connect, lib.disconnect, self._socket, kind=DaemonError)
        if self._target == "thread":
            self._binding = self._make(lib.bind_this_thread, lib.release, client, events, self._flags)
        else:
            self._binding = self._make(lib.bind_process, lib.release, client, events, os.getpid(), self._flags)

    def __enter__(self) -> Counts:
        if self._counts is not None:
            raise RuntimeError("this count() is in use; call count() again for each block that runs at the same time")
        counts = self._counts = Counts()
        try:
            self._bind()
            # The first sample brings in the code that the second runs after it has read the counters.
            for buf in self._end, self._start:
                self._check(lib.sample(self._binding, buf))
        except BaseException:
            self._close()
            raise
        return counts

    def _take_readings(self, result: int) -> dict[str, Reading]:
        self._check(result)
        if lib.buf_ended(self._end):
            raise Error(errno.ECANCELED, "counting stopped inside the block, as it does when a grant is withdrawn "
                                         "or the thread ends; see `cpcctl info`")
        self._check(lib.buf_sub(self._end, self._end, self._start))
        return {event: reading_of(event, self._binding, self._end, i) for i, event in enumerate(self._requests)}

    def __exit__(self, kind: type[BaseException] | None, value: BaseException | None,
                 traceback: TracebackType | None) -> None:
        counts = self._counts
        assert counts is not None
        try:
            counts._readings = self._take_readings(lib.sample(self._binding, self._end))
        except Error as error:
            counts._failure = error
            # The block's own exception comes first, and a child of fork() may leave its parent's block.
            if kind is None and error.errno != errno.ECHILD:
                raise
        finally:
            self._close()

    def _close(self) -> None:
        self._handles.close()
        self._counts = None
