"""Giving a model the data that a job's options name."""

import os
from typing import Any

import numpy as np
from numpy.typing import NDArray

from lamina import _core
from lamina._sweep.options import Options, feed
from lamina.executor import Executor


def _read_files(table: dict[str, Any]) -> dict[str, NDArray[Any]]:
    files = {name: path for name, path in table.items() if isinstance(path, str)}
    return {name: _core.read_tensor(os.fsencode(path)) for name, path in files.items()}


class Feeds:
    def __init__(self, options: Options) -> None:
        inputs = feed(options, "inputs")
        self._arrays = _read_files(inputs)
        self._numbers = {name: value for name, value in inputs.items() if name not in self._arrays}
        self._sequences = _read_files(feed(options, "input_sequences"))
        self._carries = feed(options, "carry")

    def shapes(self) -> dict[str, tuple[int, ...]]:
        slices = {name: sequence.shape[1:] for name, sequence in self._sequences.items()}
        return {name: array.shape for name, array in self._arrays.items()} | slices

    def apply_to(self, module: Executor) -> None:
        declared = {port.name: port.shape or () for port in module.lib.inputs}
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
