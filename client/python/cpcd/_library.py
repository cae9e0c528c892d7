"""The calls of cpcd.h that this package makes."""

from __future__ import annotations

import ctypes
import os
from ctypes import POINTER, c_char_p, c_double, c_int, c_size_t, c_uint, c_uint64, c_void_p
from typing import Any

from ._errors import Error, kind_of_error

BIND_INHERIT = 1
UNBOUNDED = 2**64 - 1

_SONAME = "libcpcd.so.1"

# `meson install` leaves a link to the library of the same prefix, where the dynamic linker may not look.
_LINK = os.path.join(os.path.dirname(__file__), _SONAME)
_PATH = _LINK if os.path.exists(_LINK) else _SONAME

try:
    _library = ctypes.CDLL(_PATH)
    # These keep the interpreter's lock, so that a marker does not give its thread's turn away.
    _markers = ctypes.PyDLL(_PATH)
    region_begin, region_end = _markers.cpcd_region_begin, _markers.cpcd_region_end
except (OSError, AttributeError) as error:
    raise ImportError(f"cpcd needs the {_SONAME} of its own release or a later one ({error}); "
                      "install it, or name its directory in LD_LIBRARY_PATH") from None

for _marker in region_begin, region_end:
    _marker.restype, _marker.argtypes = None, [c_char_p]


def _declare(name: str, result: Any, *arguments: Any) -> Any:
    function = _library[f"cpcd_{name}"]
    function.restype, function.argtypes = result, arguments
    return function


_Out = POINTER(c_void_p)

connect = _declare("connect", c_int, c_char_p, _Out)
disconnect = _declare("disconnect", None, c_void_p)
last_error = _declare("last_error", c_char_p)
last_error_code = _declare("last_error_code", c_int)
last_error_request = _declare("last_error_request", c_int)

set_new = _declare("set_new", c_int, c_char_p, _Out)
set_free = _declare("set_free", None, c_void_p)
set_size = _declare("set_size", c_size_t, c_void_p)
set_request = _declare("set_request", c_char_p, c_void_p, c_size_t)

bind_this_thread = _declare("bind_this_thread", c_int, c_void_p, c_void_p, c_uint, _Out)
bind_process = _declare("bind_process", c_int, c_void_p, c_void_p, c_int, c_uint, _Out)
release = _declare("release", None, c_void_p)
binding_event = _declare("binding_event", c_char_p, c_void_p, c_size_t)
binding_unit = _declare("binding_unit", c_char_p, c_void_p, c_size_t)
binding_scale = _declare("binding_scale", c_double, c_void_p, c_size_t)

buf_new = _declare("buf_new", c_int, c_void_p, _Out)
buf_free = _declare("buf_free", None, c_void_p)
sample = _declare("sample", c_int, c_void_p, c_void_p)
buf_sub = _declare("buf_sub", c_int, c_void_p, c_void_p, c_void_p)
buf_ended = _declare("buf_ended", c_int, c_void_p)
buf_count = _declare("buf_count", c_uint64, c_void_p, c_size_t)
buf_low = _declare("buf_low", c_uint64, c_void_p, c_size_t)
buf_high = _declare("buf_high", c_uint64, c_void_p, c_size_t)
buf_enabled_ns = _declare("buf_enabled_ns", c_uint64, c_void_p, c_size_t)
buf_running_ns = _declare("buf_running_ns", c_uint64, c_void_p, c_size_t)
buf_mode = _declare("buf_mode", c_int, c_void_p, c_size_t)
buf_state = _declare("buf_state", c_int, c_void_p, c_size_t)
buf_cause = _declare("buf_cause", c_char_p, c_void_p, c_size_t)
buf_error = _declare("buf_error", c_double, c_void_p, c_size_t)


def text(raw: bytes) -> str:
    return raw.decode(errors="replace")


def c_text(value: object, what: str) -> bytes:
    """C would take a NUL for the end."""
    if not isinstance(value, str):
        raise TypeError(f"{what} must be a str, not {type(value).__name__}")
    if "\0" in value:
        raise ValueError(f"{what} must not hold a NUL")
    return value.encode(errors="surrogateescape")


def failure(result: int, requests: list[str], kind: type[Error] | None = None) -> Error:
    """For the call that has just given this result in this thread."""
    code, request = last_error_code(), last_error_request()
    error = (kind or kind_of_error(-result, code))(-result, text(last_error()))
    error.code = code
    error.event = requests[request] if 0 <= request < len(requests) else None
    return error
