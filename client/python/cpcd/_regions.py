"""region(), which marks code for `cpcctl stat --regions`."""

from __future__ import annotations

import functools
import inspect
from collections.abc import Callable
from typing import Any, TypeVar, cast

from ._library import c_text, region_begin, region_end

_NAME_MAX = 255

_Function = TypeVar("_Function", bound=Callable[..., Any])


class region:
    """A named region, as a context manager or a decorator. It counts only under `cpcctl stat --regions`.

    One object may be used by many threads, and within itself.
    """

    __slots__ = ("_name",)

    def __init__(self, name: str) -> None:
        if callable(name):
            raise TypeError('a region needs a name, as in @cpcd.region("parse")')
        self._name = c_text(name, "a region's name")
        if not 0 < len(self._name) <= _NAME_MAX:
            raise ValueError(f"a region's name has 1 to {_NAME_MAX} bytes, not {len(self._name)}")

    def __enter__(self) -> None:
        region_begin(self._name)

    def __exit__(self, *exception: object) -> None:
        region_end(self._name)

    def __call__(self, function: _Function) -> _Function:
        if (inspect.iscoroutinefunction(function) or inspect.isgeneratorfunction(function)
                or inspect.isasyncgenfunction(function)):
            raise TypeError(f"a call of {function!r} returns before its work is done, so the region would miss it; "
                            "put `with cpcd.region(...)` around code that neither awaits nor yields")
        name = self._name

        @functools.wraps(function)
        def marked(*arguments: Any, **keywords: Any) -> Any:
            region_begin(name)
            try:
                return function(*arguments, **keywords)
            finally:
                region_end(name)

        return cast(_Function, marked)
