"""Images, sounds and arrays, read as a model's inputs."""

import operator
import os
import threading
import warnings
from collections.abc import Iterable, Iterator, Mapping
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from lamina import _core
from lamina._arrays import TensorInfo
from lamina._options import DataArguments, takes_options
from lamina.errors import Note

if TYPE_CHECKING:
    from typing_extensions import Unpack

_Path: TypeAlias = str | os.PathLike[str]
Paths: TypeAlias = _Path | Mapping[str, _Path] | Iterable[_Path]


def _data_keywords(options: Mapping[str, Any]) -> dict[str, Any]:
    """The options as the library takes them, which is with numbers as text."""
    keywords = dict(options)
    for name in ("image_mean", "image_std", "image_scale"):
        value = keywords.get(name)
        if value is not None and not isinstance(value, str):
            keywords[name] = ",".join(repr(float(number)) for number in np.ravel(value))
    return keywords


def _data_paths(data: Paths) -> list[bytes]:
    """Each as [NAME=]PATH."""
    if isinstance(data, Mapping):
        return [os.fsencode(f"{name}=") + os.fsencode(path) for name, path in data.items()]
    return [os.fsencode(path) for path in ([data] if isinstance(data, str | os.PathLike) else data)]


def _described(port: TensorInfo) -> tuple[str, str, list[int] | None]:
    if not isinstance(port, TensorInfo):
        raise TypeError(f"an input is one of lib.inputs, not {type(port).__name__}")
    dims = None if port.shape is None else [d if isinstance(d, int) else -1 for d in port.shape]
    return port.name, np.dtype(port.dtype).name, dims


def _read(path: _Path, port: TensorInfo, options: DataArguments, is_sequence: bool) -> NDArray[Any]:
    notes: list[str] = []
    keywords = _data_keywords(options)
    array = _core.read_input(os.fsencode(path), _described(port), keywords, is_sequence, notes)
    for note in notes:
        warnings.warn(note, Note, stacklevel=3)
    return array


@takes_options("data")
def read_input(path: _Path, input: TensorInfo, **options: "Unpack[DataArguments]") -> NDArray[Any]:
    """Read a PNG, JPEG, WAV, .npy, .npz or .pb file for one of `lib.inputs`.

    Images and sounds get the input's type and shape, and keep their size where that is open.
    """
    return _read(path, input, options, is_sequence=False)


@takes_options("data")
def read_input_sequence(
    path: _Path, input: TensorInfo, **options: "Unpack[DataArguments]"
) -> NDArray[Any]:
    """For `set_input_sequence`: an array, a sound cut into frames, or the files of a folder."""
    return _read(path, input, options, is_sequence=True)


class Samples:
    """Inputs for many runs, each a dict by input name. They are read on demand, in any order.

    Args:
        data: A file or a folder, or one for each input by name.
        inputs: `lib.inputs`, or those of them that need data.
    """

    @takes_options("data")
    def __init__(
        self, data: Paths, inputs: Iterable[TensorInfo], **options: "Unpack[DataArguments]"
    ) -> None:
        notes: list[str] = []
        ports = [_described(port) for port in inputs]
        self._samples = _core.open_samples(_data_paths(data), ports, _data_keywords(options), notes)
        self._lock = threading.Lock()
        for note in notes:
            warnings.warn(note, Note, stacklevel=2)

    def __len__(self) -> int:
        return self._samples.size()

    def __getitem__(self, index: int) -> dict[str, NDArray[Any]]:
        position = range(len(self))[operator.index(index)]
        with self._lock:
            return self._samples.read(position)

    def __iter__(self) -> Iterator[dict[str, NDArray[Any]]]:
        return (self[index] for index in range(len(self)))
