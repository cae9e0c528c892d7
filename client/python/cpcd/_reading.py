"""What is known of one event's count."""

from __future__ import annotations

import math
from ctypes import c_void_p
from dataclasses import dataclass
from typing import Literal

from . import _library as lib

State = Literal["exact", "estimated", "waiting"]
Mode = Literal["user", "kernel", "all"]

_STATES: dict[int, State] = {0: "exact", 1: "estimated", 2: "waiting"}
_MODES: dict[int, Mode] = {1: "user", 2: "kernel", 3: "all"}


@dataclass(frozen=True)
class Reading:
    """The fields mean what those of `cpcctl stat --json` do."""

    event: str
    """The request as it was typed."""

    count: int | None
    """The best estimate; None while the state is "waiting". Clocks count nanoseconds."""

    state: State
    low: int

    high: int | None
    """None if there is no bound, as after time off a PIC."""

    mode: Mode
    enabled_ns: int
    running_ns: int

    error: float | None
    """The standard error: 0 for an exact count, and None if it is not known."""

    cause: str | None
    """Why counts may be missing, such as "privileged-exec"."""

    unit: str
    """Of `count` times `scale`; mostly empty."""

    scale: float


def reading_of(event: str, binding: c_void_p, buf: c_void_p, index: int) -> Reading:
    state = _STATES[lib.buf_state(buf, index)]
    high, error, cause = lib.buf_high(buf, index), lib.buf_error(buf, index), lib.buf_cause(buf, index)
    return Reading(
        event=event,
        count=None if state == "waiting" else lib.buf_count(buf, index),
        state=state,
        low=lib.buf_low(buf, index),
        high=None if high == lib.UNBOUNDED else high,
        mode=_MODES[lib.buf_mode(buf, index)],
        enabled_ns=lib.buf_enabled_ns(buf, index),
        running_ns=lib.buf_running_ns(buf, index),
        error=None if math.isnan(error) else error,
        cause=lib.text(cause) if cause else None,
        unit=lib.text(lib.binding_unit(binding, index)),
        scale=lib.binding_scale(binding, index),
    )
