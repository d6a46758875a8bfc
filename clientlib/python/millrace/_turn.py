"""One call at a time on a connection."""
from __future__ import annotations

import os
import threading
from typing import Callable, ParamSpec, TypeVar

from ._errors import invalid

P = ParamSpec("P")
T = TypeVar("T")


class Turn:
    """Makes each call into the library, which runs without the GIL and is neither thread-safe nor reentrant."""

    def __init__(self) -> None:
        self.process = os.getpid()  # that made the connection
        self._lock = threading.RLock()
        self._inside = False

    def __call__(self, function: Callable[P, T], *arguments: P.args, **keywords: P.kwargs) -> T:
        with self._lock:
            if self._inside:
                raise invalid("a signal handler or while_waiting cannot use the connection whose call it interrupted")
            try:
                self._inside = True
                return function(*arguments, **keywords)
            finally:
                self._inside = False
