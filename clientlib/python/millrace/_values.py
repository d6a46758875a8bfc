"""Between Python's values and the library's."""
from __future__ import annotations

import operator
import os
from typing import Any, Iterable, SupportsIndex, Union

import numpy as np
from numpy.typing import ArrayLike, DTypeLike, NDArray

from . import _native
from ._errors import Error, ErrorCode, invalid

Array = NDArray[Any]
Extents = Union[SupportsIndex, Iterable[SupportsIndex]]
Path = Union[str, bytes, "os.PathLike[str]", "os.PathLike[bytes]"]

TEXT = np.dtype("S1")
STRING = np.dtype(object)

# By netCDF's numbers for its types.
DTYPES: dict[int, np.dtype[Any]] = dict(
    enumerate(map(np.dtype, ["i1", "S1", "i2", "i4", "f4", "f8", "u1", "u2", "u4", "i8", "u8", "O"]), start=1))
_NUMBERS = {dtype: number for number, dtype in DTYPES.items()}

# What netCDF lacks, and the type that holds it exactly.
_WIDER: dict[np.dtype[Any], np.dtype[Any]] = {np.dtype(bool): np.dtype("i1"), np.dtype("f2"): np.dtype("f4")}


def encoded(text: str | bytes) -> bytes:
    if isinstance(text, bytes):
        return bytes(text)
    if not isinstance(text, str):
        raise invalid(f"{text!r} is not a string")
    return text.encode("utf-8", "surrogateescape")


def integer(value: SupportsIndex, what: str, least: int = -2**63, most: int = 2**63 - 1) -> int:
    try:
        number = operator.index(value)
    except TypeError:
        raise invalid(f"{what} must be an integer, not {value!r}") from None
    if not least <= number <= most:
        raise invalid(f"{what} is {number}, which is out of range")
    return number


def record_number(record: SupportsIndex | None) -> int | None:
    return None if record is None else integer(record, "the record")


def word(value: str, what: str) -> str:
    if not isinstance(value, str):
        raise invalid(f"{what} must be a string, not {value!r}")
    return value


def extents(values: Extents | None, what: str) -> list[int]:
    """As in NumPy, a lone integer stands for a tuple of one."""
    if values is None:
        return []
    return [integer(value, f"each entry of {what}") for value in (values if np.iterable(values) else [values])]


def type_number(dtype: DTypeLike) -> int:
    given = np.dtype(dtype)
    number = _NUMBERS.get(STRING if given.kind in "UT" else given.newbyteorder("="))
    if number is None:
        raise Error(ErrorCode.UNSUPPORTED, f"netCDF has no type like {given}")
    return number


def holds_strings(values: Array) -> bool:
    return values.dtype.kind in "OSUT" and values.dtype != TEXT


def plain(values: ArrayLike) -> Array:
    """Contiguous, aligned, and of a type of netCDF's. An array that is all that already is not copied."""
    array = np.asarray(values)
    if holds_strings(array):
        raise invalid(f"an array of numbers or of single characters is needed, not one of {array.dtype}")
    native = array.dtype.newbyteorder("=")
    result: Array = np.require(array, DTYPES[type_number(_WIDER.get(native, native))], ("C", "A"))
    return result


def view(array: Array) -> tuple[int, Array]:
    return _NUMBERS[array.dtype], array


def converted(values: Array, dtype: np.dtype[Any]) -> tuple[Array, int]:
    """By the library's rule. Also gives the number of values that did not fit, and became the default fill."""
    result = np.empty(values.shape, dtype)
    return result, _native.convert(view(values), view(result))


def same(values: Array, marker: Array) -> Array:
    result: Array = np.isnan(values) if marker.dtype.kind == "f" and np.isnan(marker) else values == marker
    return result


def unmasked(values: Array, fill: Array, name: str) -> Array:
    """A copy in which what was masked will be stored as `fill`, which has the variable's type."""
    data = plain(np.ma.getdata(values))
    mask = np.ma.getmaskarray(values)
    if data.dtype == fill.dtype:
        return plain(np.where(mask, fill, data))
    if data.dtype.kind == "S" or fill.dtype.kind in "SO":
        return data  # the library says why these do not convert
    marker, _ = converted(fill, data.dtype)
    returned, misfits = converted(marker, fill.dtype)
    if not misfits and same(returned, fill):
        return plain(np.where(mask, marker, data))
    result, misfits = converted(plain(np.where(mask, data.dtype.type(0), data)), fill.dtype)
    if misfits:
        raise Error(ErrorCode.RANGE, f"{misfits} of the values for variable '{name}' do not fit the type {fill.dtype}")
    result[mask] = fill
    return result


def to_value(value: ArrayLike) -> _native.Value:
    if isinstance(value, (str, bytes)):
        return _native.Value.of(view(np.frombuffer(encoded(value), TEXT)))
    if np.ma.is_masked(value):
        raise invalid("an attribute cannot hold masked values")
    array = np.asarray(value)
    if array.ndim > 1:
        raise invalid(f"an attribute has one dimension, not the shape {array.shape}")
    if array.dtype == STRING and not all(isinstance(each, (str, bytes)) for each in array.flat):
        raise invalid(f"{value!r} is neither text nor numbers of a type that netCDF has")
    if holds_strings(array):
        return _native.Value.of_strings([encoded(text) for text in np.asarray(value, object).flat])
    # Python's integers have no width, and the older formats have none above 32 bits.
    if array.dtype.kind == "i" and not hasattr(value, "dtype") and np.array_equal(array, array.astype("i4")):
        array = array.astype("i4")
    return _native.Value.of(view(plain(array)))


def elements(value: _native.Value) -> Array:
    dtype = DTYPES[value.type()]
    if dtype == STRING:
        return np.array(value.data().decode("utf-8", "surrogateescape").split("\0")[:-1], object)
    return np.frombuffer(value.data(), dtype).copy()


def from_value(value: _native.Value) -> Any:
    if DTYPES[value.type()] == TEXT:
        return value.data().decode("utf-8", "surrogateescape")
    array = elements(value)
    if array.size == 1:
        return array[0]
    return array.tolist() if array.dtype == STRING else array
