"""Giving a model the data that a job's options name."""

import os
from typing import Any

import numpy as np
from numpy.typing import NDArray

from lamina import _core
from lamina._sweep.options import Options, feed, of_kind
from lamina.data import read_input, read_input_sequence
from lamina.errors import InvalidError
from lamina.executor import Executor


def _read_arrays(table: dict[str, Any]) -> dict[str, NDArray[Any]]:
    files = {name: path for name, path in table.items() if isinstance(path, str)}
    arrays = {name: path for name, path in files.items() if name not in _media_in(table)}
    return {name: _core.read_tensor(os.fsencode(path)) for name, path in arrays.items()}


def _media_in(table: dict[str, Any]) -> dict[str, str]:
    """Images and sounds take their shapes from the compiled model, where arrays give it theirs."""
    suffixes = (".png", ".jpg", ".jpeg", ".wav")
    return {name: path for name, path in table.items() if str(path).lower().endswith(suffixes)}


class Feeds:
    def __init__(self, options: Options) -> None:
        inputs = feed(options, "inputs")
        self._arrays = _read_arrays(inputs)
        self._numbers = {
            name: value for name, value in inputs.items() if not isinstance(value, str)
        }
        self._sequences = _read_arrays(feed(options, "input_sequences"))
        self._media = _media_in(inputs)
        self._media_sequences = _media_in(feed(options, "input_sequences"))
        self._reading = of_kind(options, "data")
        self._carries = feed(options, "carry")

    def shapes(self) -> dict[str, tuple[int, ...]]:
        slices = {name: sequence.shape[1:] for name, sequence in self._sequences.items()}
        return {name: array.shape for name, array in self._arrays.items()} | slices

    def apply_to(self, module: Executor) -> None:
        ports = {port.name: port for port in module.lib.inputs}
        declared = {name: port.shape or () for name, port in ports.items()}
        # A carried state starts as zeros, and as in the command its open dimensions are 1.
        states = {name: False for name in self._carries.values() if name not in self._arrays}
        for name, number in (states | self._numbers).items():
            shape = [dim if isinstance(dim, int) else 1 for dim in declared.get(name, ())]
            # As Python's own numbers, they take the input's type.
            module.set_input(name, np.full(shape, number).tolist())
        for name, array in self._arrays.items():
            module.set_input(name, array)
        for name, sequence in self._sequences.items():
            module.set_input_sequence(name, sequence)
        for name in (*self._media, *self._media_sequences):
            if name not in ports:
                raise InvalidError(f"there is no input {name!r}; there are {', '.join(ports)}")
        for name, path in self._media.items():
            module.set_input(name, read_input(path, ports[name], **self._reading))
        for name, path in self._media_sequences.items():
            module.set_input_sequence(name, read_input_sequence(path, ports[name], **self._reading))
