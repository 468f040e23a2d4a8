"""Turning what callers pass into arrays that Lamina can read in place."""

import importlib
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from lamina.errors import InvalidError, UnsupportedError


class TensorInfo(NamedTuple):
    """An input or output. A dimension known only at run time is its name, or None without one.

    The shape is None when even the rank is unknown.
    """

    name: str
    dtype: np.dtype[Any]
    shape: tuple[int | str | None, ...] | None


class PortIndex(dict[str | int, int]):
    """The position of each input or output, by name, by alias and by index from either end."""

    def __init__(self, ports: Sequence[TensorInfo], what: str, aliases: Sequence[str]) -> None:
        self._ports = ports
        self._what = what
        self.update({alias: index for index, alias in enumerate(aliases) if alias})
        for index, port in enumerate(ports):
            self[port.name] = self[index] = self[index - len(ports)] = index

    def __missing__(self, key: str | int) -> int:
        names = ", ".join(repr(port.name) for port in self._ports) or "none"
        raise InvalidError(f"the model has no {self._what} {key!r}; it has {names}")


def numpy_type(name: str) -> np.dtype[Any]:
    """The type of the arrays that hold one of Lamina's element types."""
    if name == "bfloat16":
        try:
            importlib.import_module("ml_dtypes")  # It adds the name to NumPy's.
        except ImportError:
            raise UnsupportedError(
                "arrays of bfloat16 need the package ml_dtypes: pip install ml_dtypes"
            ) from None
    return np.dtype(object if name == "string" else name)


def _convert_literal(array: NDArray[Any], port: TensorInfo) -> NDArray[Any]:
    """Python's numbers and lists have no width of their own, so they take the input's type."""
    if array.size and array.dtype.kind in "iu" and port.dtype.kind in "iu":
        limits = np.iinfo(port.dtype)
        if int(array.min()) < limits.min or int(array.max()) > limits.max:
            raise InvalidError(f"the input '{port.name}' has values outside {port.dtype}")
    elif array.size and not np.can_cast(array.dtype, port.dtype, "same_kind"):
        return array
    return array.astype(port.dtype)


def _as_strings(value: ArrayLike, port: TensorInfo) -> NDArray[Any]:
    array = np.array(value, object)
    for element in array.flat:
        if not isinstance(element, str | bytes):
            kind = type(element).__name__
            raise InvalidError(f"the input '{port.name}' must hold strings, not {kind}")
    return array


def from_dlpack(value: Any) -> NDArray[Any]:
    """A view of another framework's array."""
    try:
        return np.from_dlpack(value)
    except (BufferError, RuntimeError) as error:
        kind = type(value).__name__
        raise InvalidError(f"cannot read a {kind} by DLPack on the host: {error}") from error


def as_array(value: Any) -> NDArray[Any]:
    """NumPy's own protocol comes first, since it can also copy from a GPU."""
    only_dlpack = hasattr(value, "__dlpack__") and not hasattr(value, "__array__")
    return from_dlpack(value) if only_dlpack else np.asarray(value)


def as_input_array(value: ArrayLike, port: TensorInfo) -> NDArray[Any]:
    """The value itself where it is dense, aligned and in native byte order; otherwise a copy."""
    if port.dtype.kind == "O":
        return _as_strings(value, port)
    array = value if type(value) is np.ndarray else as_array(value)
    if array.dtype != port.dtype:
        is_number = array.dtype.kind in "biuf" or array.dtype.name == "bfloat16"
        if not is_number or array.dtype.itemsize > 8:
            raise InvalidError(f"the input '{port.name}' must be {port.dtype}, not {array.dtype}")
        if type(value) in (bool, int, float, list, tuple):
            array = _convert_literal(array, port)
        array = array.astype(array.dtype.newbyteorder("="), copy=False)
    flags = array.flags
    return array if flags.c_contiguous and flags.aligned else array.copy()
