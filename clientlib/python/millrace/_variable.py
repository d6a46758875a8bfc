"""Variables: writing and reading by decomposition, by slab and by index."""
from __future__ import annotations

import math
from typing import Any, MutableMapping, SupportsIndex

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from . import _native
from ._decomposition import Decomposition
from ._errors import invalid
from ._indexing import select
from ._metadata import Attributes, Named
from ._values import (DTYPES, STRING, TEXT, Array, Extents, converted, elements, encoded, extents, holds_strings,
                      integer, plain, record_number, same, type_number, unmasked, view, word)

_CODECS = {1: "deflate", 2: "zstd"}


def _as_array(values: ArrayLike) -> Array:
    return np.asarray(values, object) if isinstance(values, (str, bytes)) else np.asanyarray(values)


class Variable(Named[_native.Variable]):
    """Made by `File.add_variable`, or found in `File.variables`.

    Numbers are converted between the array's type and the variable's. Masked elements are stored as the fill value.
    Indexing is `get` and `put`, and so is independent.
    """

    @property
    def dtype(self) -> np.dtype[Any]:
        """`S1` for netCDF's char, and `object` for its string."""
        return DTYPES[self._turn(self._native.type)]

    @property
    def dimensions(self) -> tuple[str, ...]:
        return self._turn(lambda: tuple(dimension.name() for dimension in self._native.dimensions()))

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(self._turn(self._native.shape))

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def has_records(self) -> bool:
        """Whether its first dimension is unlimited."""
        return self._turn(self._native.has_records)

    @property
    def attrs(self) -> MutableMapping[str, Any]:
        return Attributes(self._native, self._turn)

    @property
    def fill_value(self) -> Any:
        """`_FillValue`, or netCDF's default."""
        return self._fill()[()]

    @property
    def unsupported(self) -> str | None:
        """The kind of user-defined type, such as "compound", that keeps its values from being read."""
        return self._turn(self._native.unsupported) or None

    @property
    def chunks(self) -> tuple[int, ...] | None:
        """As they were set, or as an opened file has them. Like the next three, settable until the first write."""
        return tuple(self._turn(self._native.chunks)) or None

    @chunks.setter
    def chunks(self, chunks: Extents | None) -> None:
        self._turn(self._native.set_chunks, extents(chunks, "the chunk shape"))

    @property
    def compression(self) -> str | None:
        """Such as "deflate:1" or "zstd:3"."""
        codec, level, _ = self._turn(self._native.compression)
        return f"{_CODECS[codec]}:{level}" if codec else None

    @compression.setter
    def compression(self, compression: str | None) -> None:
        self._turn(self._native.set_compression, word(compression or "none", "the compression"), self.shuffle)

    @property
    def shuffle(self) -> bool:
        """Whether bytes are shuffled, if they are compressed."""
        return self._turn(self._native.compression)[2]

    @shuffle.setter
    def shuffle(self, shuffle: bool) -> None:
        self._turn(self._native.set_compression, self.compression or "none", shuffle)

    @property
    def keep_bits(self) -> int | None:
        """The mantissa bits that are kept, if not all."""
        return self._turn(self._native.keep_bits) or None

    @keep_bits.setter
    def keep_bits(self, keep_bits: int | None) -> None:
        self._turn(self._native.set_keep_bits, integer(keep_bits or 0, "keep_bits", 0, 64))

    def write(self, decomposition: Decomposition, values: ArrayLike, record: SupportsIndex | None = None, *,
              start: Extents | None = None, count: Extents | None = None, stride: Extents | None = None) -> None:
        """Copies this rank's values and returns: they may be reused at once, and are durable after `sync` or `close`.

        A record is required exactly when the variable has records, unless `start`, `count` or `stride` name a region.
        Without `count`, that has the decomposition's shape, and 1 along any dimensions before those.
        """
        local_shape = self._local_shape(decomposition)
        array = self._outgoing(np.asanyarray(values))
        self._check_axes(array.shape, local_shape)
        self._turn(self._native.write, decomposition._native, view(array), self._place(record, start, count, stride))

    def read(self, decomposition: Decomposition, record: SupportsIndex | None = None, *, out: Array | None = None,
             dtype: DTypeLike = None, masked: bool = False, start: Extents | None = None,
             count: Extents | None = None, stride: Extents | None = None) -> Array:
        """Returns this rank's values. Waits for all ranks, unless the values were fetched ahead.

        Skipped elements and halos keep their values in `out`, and hold the fill value in a new array. If `masked`
        is true or `out` is a masked array, fill values are masked.
        """
        local_shape = self._local_shape(decomposition)
        if out is None:
            marker = self._fill_as(dtype)
            out = np.full(local_shape, marker)
        elif not isinstance(out, np.ndarray) or not out.flags.writeable or dtype is not None:
            raise invalid(f"`out` for variable '{self.name}' must be a writable array, and excludes `dtype`")
        else:
            marker = self._fill_as(out.dtype)
        self._check_axes(out.shape, local_shape)
        room = plain(np.ma.filled(out, marker))
        self._turn(self._native.read, decomposition._native, view(room), self._place(record, start, count, stride))
        if not np.may_share_memory(room, out):
            np.ma.getdata(out)[...] = room
        if isinstance(out, np.ma.MaskedArray):
            out.mask = same(room, marker)
            return out
        return np.ma.MaskedArray(out, same(room, marker), fill_value=marker) if masked else out

    def put(self, values: ArrayLike, start: Extents | None = None, count: Extents | None = None,
            stride: Extents | None = None) -> None:
        """Independent: stores a slab from any one rank.

        Without `count`, the slab has the shape of `values` if `start` is given, and is the whole variable if not.
        """
        self._put(values, start, count, stride, False)

    def put_all(self, values: ArrayLike, start: Extents | None = None, count: Extents | None = None,
                stride: Extents | None = None) -> None:
        """The collective `put`. Every rank gives the same shape, and rank 0's values are stored."""
        self._put(values, start, count, stride, True)

    def get(self, start: Extents | None = None, count: Extents | None = None, stride: Extents | None = None, *,
            dtype: DTypeLike = None, masked: bool = False) -> Array:
        """Independent: reads a slab, which without `count` reaches to the end of each dimension.

        With `dtype=str`, a variable of characters gives one string for each row along its last dimension.
        """
        return self._get(start, count, stride, dtype, masked, False)

    def get_all(self, start: Extents | None = None, count: Extents | None = None, stride: Extents | None = None, *,
                dtype: DTypeLike = None, masked: bool = False) -> Array:
        """The collective `get`: the slab is read once, and every rank receives it."""
        return self._get(start, count, stride, dtype, masked, True)

    def __getitem__(self, key: Any) -> Any:
        shape = self.shape
        chosen = select(key, self.name, shape, [False] * len(shape))
        return self.get(chosen.start, chosen.count, chosen.stride).reshape(chosen.shape)[()]

    def __setitem__(self, key: Any, values: ArrayLike) -> None:
        array = _as_array(values)
        rows = self.dtype == TEXT and holds_strings(array) and bool(self.shape)
        chosen = select(key, self.name, self.shape, self._unlimited(), array.shape + (1,) * rows)
        shape = chosen.shape[:-1] if rows else chosen.shape
        try:
            spread = np.broadcast_to(array, shape)
        except ValueError:
            raise invalid(f"{array.shape} values do not fit {tuple(shape)} of variable '{self.name}'") from None
        if np.ma.is_masked(array):
            spread = np.ma.MaskedArray(spread, np.broadcast_to(np.ma.getmask(array), shape))
        if spread.size > 0:
            self.put(spread.ravel(), chosen.start, chosen.count, chosen.stride)

    def __len__(self) -> int:
        if not self.shape:
            raise TypeError(f"variable '{self.name}' is a scalar, and has no length")
        return self.shape[0]

    def __bool__(self) -> bool:
        return True  # even as a scalar, or without records

    def __array__(self, dtype: DTypeLike = None, copy: bool | None = None) -> Array:
        return np.asarray(self.get(), dtype)

    def __repr__(self) -> str:
        sizes = ", ".join(f"{name}={length}" for name, length in zip(self.dimensions, self.shape))
        return f"<millrace.Variable {self.unsupported or self.dtype} {self.name}({sizes})>"

    def _local_shape(self, decomposition: Decomposition) -> tuple[int, ...]:
        if not isinstance(decomposition, Decomposition):
            raise invalid(f"writing or reading variable '{self.name}' takes a Decomposition first, not "
                          f"{type(decomposition).__name__}; put and get need none")
        return decomposition.local_shape

    def _place(self, record: SupportsIndex | None, start: Extents | None, count: Extents | None,
               stride: Extents | None) -> _native.Slab | int | None:
        if start is None and count is None and stride is None:
            return record_number(record)
        if record is not None:
            raise invalid(f"variable '{self.name}' takes a record or a region, not both: begin `start` with the record")
        return _native.Slab(extents(start, "start"), extents(count, "count"), extents(stride, "stride"))

    def _unlimited(self) -> list[bool]:
        return self._turn(lambda: [dimension.is_unlimited() for dimension in self._native.dimensions()])

    def _fill(self) -> Array:
        return elements(self._turn(self._native.fill_value)).reshape(())

    def _fill_as(self, dtype: DTypeLike) -> Array:
        """What a cell that holds the fill value is read as."""
        fill = self._fill()
        wanted = fill.dtype if dtype is None else DTYPES[type_number(dtype)]
        if wanted == fill.dtype:
            return fill
        if wanted.kind in "SO" or fill.dtype.kind in "SO":
            raise invalid(f"variable '{self.name}' holds {fill.dtype}, which does not convert to {wanted}")
        return converted(fill, wanted)[0]

    def _outgoing(self, array: Array) -> Array:
        return unmasked(array, self._fill(), self.name) if np.ma.is_masked(array) else plain(array)

    def _check_axes(self, given: tuple[int, ...], needed: tuple[int, ...]) -> None:
        """The library counts elements, and would take a transposed array for the right one."""
        if len(given) == len(needed) > 1 and given != needed and (0 not in given or 0 not in needed):
            raise invalid(f"the array for variable '{self.name}' has the shape {given}, not {needed}")

    def _reach(self, start: list[int], stride: list[int]) -> list[int]:
        """The count of a slab that goes to the end of each dimension."""
        self._turn(self._native.count, _native.Slab([0] * len(start), [], stride))  # checks them
        shape = self.shape
        return [len(range(first, length, step))
                for first, length, step in zip(start or [0] * len(shape), shape, stride or [1] * len(shape))]

    def _count_for(self, shape: tuple[int, ...], start: list[int], stride: list[int]) -> list[int]:
        unlimited = self._unlimited()
        if start:
            return [1] * (len(unlimited) - len(shape)) + list(shape)
        if len(shape) != len(unlimited):
            return []
        whole = [given if grows else reach for given, reach, grows in zip(shape, self._reach([], stride), unlimited)]
        self._check_axes(shape, tuple(whole))
        return whole

    def _put(self, values: ArrayLike, start: Extents | None, count: Extents | None, stride: Extents | None,
             collective: bool) -> None:
        first, lengths, steps = extents(start, "start"), extents(count, "count"), extents(stride, "stride")
        array = _as_array(values)
        if not holds_strings(array):
            self._check_axes(array.shape, tuple(lengths))
            slab = _native.Slab(first, lengths or self._count_for(array.shape, first, steps), steps)
            self._turn(self._native.put, view(self._outgoing(array)), slab, collective)
            return
        strings = [encoded(self.fill_value if text is np.ma.masked else text) for text in array.flat]
        shape = array.shape
        if self.dtype == TEXT and self.shape:
            shape += (max(map(len, strings), default=0) if self._unlimited()[-1] else self._reach(first, steps)[-1],)
        slab = _native.Slab(first, lengths or self._count_for(shape, first, steps), steps)
        self._turn(self._native.put_strings, strings, slab, collective)

    def _get(self, start: Extents | None, count: Extents | None, stride: Extents | None, dtype: DTypeLike,
             masked: bool, collective: bool) -> Array:
        first, lengths, steps = extents(start, "start"), extents(count, "count"), extents(stride, "stride")
        shape = lengths or self._reach(first, steps)
        slab = _native.Slab(first, shape, steps)
        self._turn(self._native.count, slab)  # refuses a slab outside the variable before room is made for it
        if self.dtype == TEXT and dtype is not None and DTYPES[type_number(dtype)] == STRING:
            shape, marker = shape[:-1], np.array("", object)
        else:
            marker = self._fill_as(dtype)
        if marker.dtype == STRING:
            values = np.full(shape, "", object)
            values.flat[:] = self._turn(self._native.get_strings, slab, collective)
        else:
            values = np.empty(shape, marker.dtype)
            self._turn(self._native.get, view(values), slab, collective)
        return np.ma.MaskedArray(values, same(values, marker), fill_value=marker) if masked else values
