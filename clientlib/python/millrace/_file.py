"""Files, and the outcome of syncing or closing one."""
from __future__ import annotations

import contextlib
import os
import pathlib
from types import TracebackType
from typing import Any, Iterable, Iterator, Mapping, MutableMapping, SupportsIndex

from numpy.typing import ArrayLike, DTypeLike

from . import _native
from ._decomposition import Decomposition
from ._errors import Error, invalid, is_normal_end
from ._metadata import Attributes, Catalog, Dimension, Group, Wrapper
from ._turn import Turn
from ._values import Extents, Path, encoded, extents, integer, record_number, to_value, type_number, word
from ._variable import Variable


class Pending(Wrapper[_native.Pending]):
    """A sync or a close that was started. `Connection.finish` reports its failure if nobody waits."""

    def ready(self) -> bool:
        """Local: whether `wait` would return at once."""
        return self._turn(self._native.ready)

    def wait(self) -> None:
        """Raises the same error on every rank."""
        self._turn(self._native.wait)


class File:
    """Made by `Connection.create` or `Connection.open`. Leaving `with` closes it, or on an exception abandons it."""

    def __init__(self, native: _native.File, turn: Turn, path: Path) -> None:
        self._native = native
        self._turn = turn
        self._path = pathlib.Path(os.fsdecode(path))

    @property
    def path(self) -> pathlib.Path:
        return self._path

    @property
    def format(self) -> str:
        return self._turn(self._native.format)

    @property
    def closed(self) -> bool:
        return not self._turn(self._native.is_open)

    @property
    def attrs(self) -> MutableMapping[str, Any]:
        """The global attributes."""
        return Attributes(self._native, self._turn)

    @property
    def groups(self) -> Mapping[str, Group]:
        """Those at every depth, by path. The root is not among them."""
        return Catalog(self._turn, self._native.groups, self._native.group, Group)

    @property
    def dimensions(self) -> Mapping[str, Dimension]:
        return Catalog(self._turn, self._native.dimensions, self._native.dimension, Dimension)

    @property
    def variables(self) -> Mapping[str, Variable]:
        return Catalog(self._turn, self._native.variables, self._native.variable, Variable)

    def __getitem__(self, name: str) -> Variable:
        return self.variables[name]

    def __contains__(self, name: str) -> bool:
        return name in self.variables

    def __iter__(self) -> Iterator[str]:
        return iter(self.variables)

    def add_group(self, name: str) -> Group:
        return Group(self._turn(self._native.add_group, encoded(name)), self._turn)

    def add_dimension(self, name: str, length: SupportsIndex | None) -> Dimension:
        """A length of None is unlimited."""
        size = None if length is None else integer(length, f"the length of dimension '{name}'")
        return Dimension(self._turn(self._native.add_dimension, encoded(name), size), self._turn)

    def add_variable(self, name: str, dtype: DTypeLike, dimensions: str | Dimension | Iterable[str | Dimension] = (), *,
                     fill_value: ArrayLike | None = None, chunks: Extents | None = None, compression: str | None = None,
                     shuffle: bool = True, keep_bits: int | None = None) -> Variable:
        """`dtype` is a NumPy number type, "S1" for characters, or `str`. All but `fill_value` need netCDF-4.

        `compression` is "deflate" or "zstd", with a level if need be: "deflate:4". `keep_bits` is lossy.
        """
        listed = [dimensions] if isinstance(dimensions, (str, Dimension)) else dimensions
        handles = [(each if isinstance(each, Dimension) else self.dimensions[each])._native for each in listed]
        native = self._turn(self._native.add_variable, encoded(name), type_number(dtype), handles,
                            None if fill_value is None else to_value(fill_value), extents(chunks, "the chunk shape"),
                            word(compression or "none", "the compression"), shuffle,
                            integer(keep_bits or 0, "keep_bits", 0, 64))
        return Variable(native, self._turn)

    def prefetch(self, decomposition: Decomposition, record: SupportsIndex | None = None) -> None:
        """Starts to fetch this record of every variable that fits the decomposition, as far as the budget holds.

        Without a record, it fetches the variables that have none. Reading one of them with this decomposition is
        then a local copy. It does nothing past the last record, or if the file is writable.
        """
        if not isinstance(decomposition, Decomposition):
            raise invalid(f"prefetch takes a Decomposition first, not {type(decomposition).__name__}")
        self._turn(self._native.prefetch, decomposition._native, record_number(record))

    def check(self) -> None:
        """Waits until the server has carried out every call so far, and raises the file's failure if it has one."""
        self._turn(self._native.check)

    def sync(self) -> None:
        """Waits until all that was written is on storage."""
        self.sync_async().wait()

    def close(self) -> None:
        """As `sync`, and gives a new file its name. Closing a closed file does nothing."""
        if not self.closed:
            self.close_async().wait()

    def sync_async(self) -> Pending:
        return Pending(self._turn(self._native.sync_async), self._turn)

    def close_async(self) -> Pending:
        return Pending(self._turn(self._native.close_async), self._turn)

    def abandon(self) -> None:
        """Closes a new file under the name NAME.partial, and does not wait."""
        self._turn(self._native.abandon)

    def __enter__(self) -> File:
        return self

    def __exit__(self, kind: type[BaseException] | None, error: BaseException | None,
                 traceback: TracebackType | None) -> None:
        if is_normal_end(error, self._turn.process):
            self.close()
            return
        with contextlib.suppress(Error):  # the job has failed, and none of its files will be published
            self.abandon()

    def __repr__(self) -> str:
        return f"<millrace.File {str(self.path)!r}, {self.format}{', closed' if self.closed else ''}>"
