"""Output streams: the model sends its fields at every step, and a TOML file says what is stored."""
from __future__ import annotations

import datetime
import os
from types import TracebackType
from typing import Mapping, Sequence

import numpy as np
from numpy.typing import ArrayLike

from . import _native
from ._decomposition import Decomposition
from ._errors import invalid, is_normal_end
from ._turn import Turn
from ._values import Array, Path, encoded, plain, to_value, view

_DEFAULT_INT64_FILL = 2 - 2**63


def _names(dimensions: str | Sequence[str]) -> list[bytes]:
    return [encoded(name) for name in ([dimensions] if isinstance(dimensions, str) else dimensions)]


class Grid:
    """A decomposition whose dimensions have names. Made by `Streams.grid`."""

    def __init__(self, native: _native.Grid, decomposition: Decomposition) -> None:
        self._native = native
        self._local_shape = decomposition.local_shape

    def _values(self, name: str, values: ArrayLike, missing: float) -> Array:
        """As the library takes them, with `missing` for what is masked."""
        array = np.asanyarray(values)
        if array.ndim > 1 and len(self._local_shape) > 1 and array.shape != self._local_shape:
            raise invalid(f"the array for '{name}' has the shape {array.shape}, but the grid has {self._local_shape}")
        if np.ma.is_masked(array):
            array = np.where(np.ma.getmaskarray(array), missing, np.ma.getdata(array))
        return plain(array)


class Field:
    """Made by `Streams.field`."""

    def __init__(self, native: _native.Field, turn: Turn, name: str, grid: Grid, fill_value: float) -> None:
        self._native = native
        self._fill_value = fill_value
        self._turn = turn
        self._name = name
        self._grid = grid

    @property
    def wanted(self) -> bool:
        """Local, and the same on every rank: whether any stream uses a `send` in this step."""
        return self._turn(self._native.wanted)

    def send(self, values: ArrayLike) -> None:
        """The state at the end of the step, at most once in a step. Masked cells are missing."""
        array = np.asanyarray(values)
        missing = self._fill_value
        if np.ma.is_masked(array) and array.dtype.kind in "iu" and np.can_cast(array.dtype, np.int64):
            array = array.astype(np.int64)  # integers stay integers, since they may be packed
            missing = int(missing) if missing.is_integer() and abs(missing) < 2**63 else _DEFAULT_INT64_FILL
        self._turn(self._native.send, view(self._grid._values(self._name, array, missing)))


class Streams:
    """Made by `Connection.streams`. Leaving `with` closes them, or on an exception abandons them.

    Grids, fields and attributes are defined before the first `advance` or `checkpoint`.
    """

    def __init__(self, native: _native.Streams, turn: Turn) -> None:
        self._native = native
        self._turn = turn

    def grid(self, decomposition: Decomposition, dimensions: str | Sequence[str]) -> Grid:
        """Names each dimension of the decomposition, which must not be freed before `close`."""
        return Grid(self._turn(self._native.grid, decomposition._native, _names(dimensions)), decomposition)

    def field(self, name: str, grid: Grid, *, attrs: Mapping[str, ArrayLike] | None = None,
              fill_value: float | None = None) -> Field:
        """`fill_value` marks a missing cell. Without one, NaN does."""
        native = self._turn(self._native.field, encoded(name), grid._native, fill_value)
        self._set_attributes(native, attrs)
        given = attrs or {}
        marker = given.get("_FillValue", given.get("missing_value", np.nan) if fill_value is None else fill_value)
        return Field(native, self._turn, name, grid, float(np.asarray(marker).item()))

    def static_field(self, name: str, grid: Grid, values: ArrayLike, *, attrs: Mapping[str, ArrayLike] | None = None,
                     fill_value: float | None = None) -> None:
        """Copies this rank's values, which go into every file that uses the grid's dimensions."""
        given = np.asanyarray(values)
        if fill_value is None and isinstance(given, np.ma.MaskedArray):
            fill_value = float(given.fill_value)
        array = grid._values(name, given, given.dtype.type(fill_value or 0))
        native = self._turn(self._native.static_field, encoded(name), grid._native, view(array), fill_value)
        self._set_attributes(native, attrs)

    def coordinate(self, name: str, values: ArrayLike, dimensions: str | Sequence[str] | None = None, *,
                   attrs: Mapping[str, ArrayLike] | None = None) -> None:
        """Every rank gives all the values, which go into every file that uses their dimensions.

        Without `dimensions`, a list of values lies along the dimension `name`.
        """
        array = plain(values)
        names = _names([name] * array.ndim if dimensions is None else dimensions)
        native = self._turn(self._native.coordinate, encoded(name), names, list(array.shape), view(array))
        self._set_attributes(native, attrs)

    def set_attribute(self, name: str, value: ArrayLike) -> None:
        """A global attribute of every file."""
        self._turn(self._native.set_attribute, encoded(name), to_value(value))

    @property
    def time(self) -> str:
        """Local: the end of the present step, as `start` takes it."""
        return self._turn(self._native.time)

    def advance(self, seconds: float | datetime.timedelta) -> None:
        """Stores the windows that ended with the last step, and begins a step of this length."""
        length = seconds.total_seconds() if isinstance(seconds, datetime.timedelta) else float(seconds)
        self._turn(self._native.advance, length)

    def checkpoint(self, path: Path) -> None:
        """Ends the step, waits until all records are on storage, and saves the unfinished windows."""
        self._turn(self._native.checkpoint, os.fsencode(path))

    def close(self) -> None:
        """Ends the step, and waits until all files are closed. Unfinished windows are not stored."""
        self._turn(self._native.close)

    def abandon(self) -> None:
        """Not collective: stores nothing more, not even the present step. `Connection.finish` closes the files."""
        self._turn(self._native.abandon)

    def __enter__(self) -> Streams:
        return self

    def __exit__(self, kind: type[BaseException] | None, error: BaseException | None,
                 traceback: TracebackType | None) -> None:
        if is_normal_end(error, self._turn.process):
            self.close()
        else:
            self.abandon()

    def _set_attributes(self, field: _native.Field, attrs: Mapping[str, ArrayLike] | None) -> None:
        for name, value in (attrs or {}).items():
            self._turn(field.set_attribute, encoded(name), to_value(value))
