"""Attributes, dimensions and groups, and the mappings that hold them."""
from __future__ import annotations

from typing import Any, Callable, Generic, Iterator, Mapping, MutableMapping, TypeVar, Union

from . import _native
from ._errors import Error, ErrorCode, NameNotFound
from ._turn import Turn
from ._values import encoded, from_value, to_value

T = TypeVar("T")
Part = TypeVar("Part", bound=Union[_native.Dimension, _native.Group, _native.Variable])


class Wrapper(Generic[T]):
    """A native object, and the `Turn` through which it is called."""

    def __init__(self, native: T, turn: Turn) -> None:
        self._native = native
        self._turn = turn


class Named(Wrapper[Part]):
    @property
    def name(self) -> str:
        return self._turn(self._native.name)


def _by_name(turn: Turn, find: Callable[[bytes], T], name: str) -> T:
    try:
        return turn(find, encoded(name))
    except Error as error:
        if error.code == ErrorCode.NOT_FOUND:
            raise NameNotFound(*error.args) from None
        raise


class Catalog(Mapping[str, T]):
    """A live view of a file's groups, dimensions or variables, in the order of their definition."""

    def __init__(self, turn: Turn, every: Callable[[], list[Any]], find: Callable[[bytes], Any],
                 wrap: Callable[[Any, Turn], T]) -> None:
        self._turn = turn
        self._every = every
        self._find = find
        self._wrap = wrap

    def __getitem__(self, name: str) -> T:
        return self._wrap(_by_name(self._turn, self._find, name), self._turn)

    def __iter__(self) -> Iterator[str]:
        return iter(self._turn(lambda: [item.name() for item in self._every()]))

    def __len__(self) -> int:
        return len(self._turn(self._every))

    def __repr__(self) -> str:
        return repr(dict(self))


class Attributes(Wrapper[_native.Attributes], MutableMapping[str, Any]):
    """Changing them is collective, and rank 0's values are the ones stored."""

    def __getitem__(self, name: str) -> Any:
        return from_value(_by_name(self._turn, self._native.attribute, name))

    def __setitem__(self, name: str, value: Any) -> None:
        try:
            converted = to_value(value)
        except Error as error:
            raise Error(error.code, f"attribute '{name}': {error}") from None
        self._turn(self._native.set_attribute, encoded(name), converted)

    def __delitem__(self, name: str) -> None:
        _by_name(self._turn, self._native.remove_attribute, name)

    def __iter__(self) -> Iterator[str]:
        return iter(self._turn(self._native.attribute_names))

    def __len__(self) -> int:
        return len(self._turn(self._native.attribute_names))

    def __repr__(self) -> str:
        return repr(dict(self))


class Dimension(Named[_native.Dimension]):
    """Made by `File.add_dimension`, or found in `File.dimensions`."""

    @property
    def unlimited(self) -> bool:
        return self._turn(self._native.is_unlimited)

    @property
    def length(self) -> int:
        """Records that other ranks added by `put` count from the next `sync`."""
        return self._turn(self._native.length)

    def __len__(self) -> int:
        return self.length

    def __bool__(self) -> bool:
        return True  # even without records

    def __repr__(self) -> str:
        return f"<millrace.Dimension {self.name} = {self.length}{', unlimited' if self.unlimited else ''}>"


class Group(Named[_native.Group]):
    """Holds a netCDF-4 group's attributes. What is in the group is named by its path, as in "forecast/T"."""

    @property
    def attrs(self) -> MutableMapping[str, Any]:
        return Attributes(self._native, self._turn)

    def __repr__(self) -> str:
        return f"<millrace.Group {self.name}>"
