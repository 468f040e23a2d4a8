"""Arrays that also answer to the methods of TVM's `NDArray`."""

from collections.abc import Sequence
from typing import Any, SupportsIndex

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from lamina import _arrays
from lamina.device import Device
from lamina.errors import InvalidError

__all__ = ["NDArray", "array", "empty", "from_dlpack"]


class NDArray(np.ndarray[Any, np.dtype[Any]]):
    """A NumPy array. It prints and pickles as a plain one, and so do results computed from it."""

    def numpy(self) -> np.ndarray[Any, Any]:
        """A plain copy."""
        return np.array(self)

    asnumpy = numpy

    def copyfrom(self, source: ArrayLike) -> "NDArray":
        """Take the elements of an array of the same shape."""
        fill(self, source)
        return self

    def __array_wrap__(self, result: Any, context: Any = None, return_scalar: bool = False) -> Any:
        if result is self:  # The output of an operation in place.
            return self
        plain = np.asarray(result)
        return plain[()] if plain.ndim == 0 else plain

    def __repr__(self) -> str:
        return repr(np.asarray(self))

    def __reduce_ex__(self, protocol: SupportsIndex) -> Any:
        return np.asarray(self).__reduce_ex__(protocol)


def array(values: ArrayLike, device: Device | None = None) -> NDArray:
    """A copy. Arrays stay on the host, whatever the `device`."""
    return np.array(_arrays.as_array(values), order="C").view(NDArray)


def from_dlpack(values: Any) -> NDArray:
    """A view of anything that has `__dlpack__`, and lies in the host's memory."""
    return _arrays.from_dlpack(values).view(NDArray)


def empty(
    shape: Sequence[int], dtype: DTypeLike = "float32", device: Device | None = None
) -> NDArray:
    """An array to pass as `out`."""
    return np.empty(tuple(shape), dtype).view(NDArray)


def fill(out: np.ndarray[Any, Any], source: ArrayLike) -> None:
    source = _arrays.as_array(source)
    if source.shape != out.shape:
        raise InvalidError(f"an array of shape {out.shape} cannot hold one of {source.shape}")
    out[...] = source


def as_result(value: np.ndarray[Any, Any], out: np.ndarray[Any, Any] | None = None) -> NDArray:
    """`value`, or else `out` with its elements."""
    if out is not None:
        fill(out, value)
        value = out
    return value if isinstance(value, NDArray) else value.view(NDArray)
