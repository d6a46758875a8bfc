"""Which elements of a global array a rank holds."""
from __future__ import annotations

import os
from dataclasses import dataclass
from typing import Any, Sequence

import numpy as np
from numpy.typing import ArrayLike

from . import _native
from ._errors import Error, ErrorCode, invalid
from ._turn import Turn
from ._values import Array, Extents, Path, extents, view


@dataclass(frozen=True)
class Box:
    """A rectangle of the global array. In the rank's array it lies inside a margin of halo cells.

    Writing skips the halo and reading leaves it alone. The margin after the box is `halo` too, unless
    `halo_after` is given.
    """

    start: Extents
    count: Extents
    halo: Extents = ()
    halo_after: Extents = ()


class Decomposition:
    """Made by `Connection.decomposition`. It lives until `free` or the end of the job."""

    def __init__(self, native: _native.Decomposition, turn: Turn, shape: Sequence[int],
                 local_shape: Sequence[int] | None) -> None:
        self._native = native
        self._turn = turn
        self._shape = tuple(shape)
        self._local_size = turn(native.local_size)
        self._local_shape = (self._local_size,) if local_shape is None else tuple(local_shape)

    @property
    def shape(self) -> tuple[int, ...]:
        """Of the global array."""
        return self._shape

    @property
    def local_size(self) -> int:
        """The elements in this rank's arrays, skipped ones and halos included."""
        return self._local_size

    @property
    def local_shape(self) -> tuple[int, ...]:
        """That of the indices, or of the box with its halo. Several boxes lie in one flat array."""
        return self._local_shape

    def save(self, path: Path) -> None:
        """Writes every rank's map to a file in ParallelIO's netCDF form, and waits."""
        self._turn(self._native.save, os.fsencode(path))

    def free(self) -> None:
        """Writes that were made with it still complete."""
        self._turn(self._native.free)

    def __repr__(self) -> str:
        return f"<millrace.Decomposition of {self.shape}, here {self.local_shape}>"


def _index_array(indices: ArrayLike) -> Array:
    given = np.asanyarray(indices)
    if given.size > 0 and given.dtype.kind not in "iu":
        raise invalid(f"the indices of a decomposition must be integers, not {given.dtype}")
    if given.dtype.kind == "u" and np.any(given >= np.uint64(2**63)):
        raise Error(ErrorCode.BOUNDS, f"the index {given.max()} of a decomposition is outside its shape")
    result: Array = np.require(np.ma.filled(given.astype("i8", copy=False), -1), requirements=("C", "A"))
    return result


def decompose(connection: _native.Connection, turn: Turn, shape: Extents, held: Any, rearranger: str) -> Decomposition:
    lengths = extents(shape, "the shape")
    boxes = [held] if isinstance(held, Box) else held
    if not (isinstance(boxes, Sequence) and boxes and all(isinstance(box, Box) for box in boxes)):
        indices = _index_array(held)
        native = turn(connection.decompose_indices, lengths, view(indices), rearranger)
        return Decomposition(native, turn, lengths, indices.shape)

    parts = [[extents(part, "a box") for part in (box.start, box.count, box.halo, box.halo_after)] for box in boxes]
    native = turn(connection.decompose_boxes, lengths, [_native.Box(*part) for part in parts], rearranger)
    if not isinstance(held, Box):
        return Decomposition(native, turn, lengths, None)
    _, count, before, after = parts[0]
    before = before or [0] * len(count)
    return Decomposition(native, turn, lengths, [sum(sizes) for sizes in zip(before, count, after or before)])
