"""NumPy's basic indexing, as a slab."""
from __future__ import annotations

from dataclasses import dataclass
from typing import Any, Sequence

from ._errors import ErrorCode, IndexOutOfBounds, invalid
from ._values import integer


@dataclass
class Selection:
    start: list[int]
    count: list[int]
    stride: list[int]
    shape: list[int]  # of the values: `count` without the dimensions that an integer picked from


def _one_for_each(key: Any, dimensions: int, name: str) -> list[Any]:
    items = list(key) if isinstance(key, tuple) else [key]
    place = next((place for place, item in enumerate(items) if item is Ellipsis), len(items))
    del items[place:place + 1]
    if len(items) > dimensions:
        raise IndexOutOfBounds(ErrorCode.INVALID, f"variable '{name}' has {dimensions} dimensions, not {len(items)}")
    items[place:place] = [slice(None)] * (dimensions - len(items))
    return items


def _cells(item: slice, length: int, grows: bool, supplied: int | None, name: str) -> range:
    start, stop, step = (None if part is None else integer(part, f"a slice of variable '{name}'")
                         for part in (item.start, item.stop, item.step))
    if step is not None and step < 1:
        raise invalid(f"a slice of variable '{name}' must go forwards, not in steps of {step}")
    if not grows or (start or 0) < 0:
        return range(length)[start:stop:step]
    if stop is None and supplied is not None:
        stop = (start or 0) + supplied * (step or 1)
    return range(max(length, stop or 0))[start:stop:step]


def select(key: Any, name: str, shape: Sequence[int], growing: Sequence[bool],
           supplied: Sequence[int] = ()) -> Selection:
    """A `growing` dimension reaches as far as the key does, or else as the `supplied` shape of values needs."""
    items = _one_for_each(key, len(shape), name)
    slices = sum(isinstance(item, slice) for item in items)
    lengths: list[int | None] = [*[None] * (slices - len(supplied)), *supplied]
    selection = Selection([], [], [], [])
    for item, length, grows in zip(items, shape, growing):
        if isinstance(item, slice):
            cells = _cells(item, length, grows, lengths[len(selection.shape) - slices], name)
            selection.shape.append(len(cells))
        else:
            if isinstance(item, bool):
                raise invalid(f"an index of variable '{name}' must be an integer, not {item}")
            index = integer(item, f"an index of variable '{name}'")
            if index < -length or (index >= length and not grows):
                raise IndexOutOfBounds(ErrorCode.BOUNDS, f"variable '{name}' has no index {index} among {length}")
            index += length if index < 0 else 0
            cells = range(index, index + 1)
        selection.start.append(cells.start if cells else 0)
        selection.count.append(len(cells))
        selection.stride.append(cells.step)
    return selection
