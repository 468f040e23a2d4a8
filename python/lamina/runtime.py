"""The names of TVM's `tvm.runtime`, and of its `vm`, `profiler_vm` and `profiling`."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from lamina.errors import InvalidError
from lamina.executor import VirtualMachine
from lamina.library import load_module
from lamina.report import Profile

__all__ = [
    "PAPIMetricCollector",
    "VirtualMachine",
    "VirtualMachineProfiler",
    "load_module",
    "save_param_dict",
]


def save_param_dict(params: Mapping[str, Any]) -> bytes:
    """For `lib.get_params()`, which is empty since a library holds its own weights."""
    if params:
        raise InvalidError("weights are saved with their library, by export_library")
    return b""


class PAPIMetricCollector:
    """Passing one in `collectors` is `profile(counters=True)`. The set of events is fixed."""

    def __init__(self, metric_names: object = None) -> None:
        self.metric_names = metric_names


class VirtualMachineProfiler(VirtualMachine):
    """A `VirtualMachine` whose `profile` also takes its inputs as one list."""

    def profile(self, /, *values: ArrayLike, **keywords: Any) -> Profile:
        if len(values) == 1 and isinstance(values[0], list) and self._are_inputs(values[0]):
            values = tuple(values[0])
        return super().profile(*values, **keywords)

    def _are_inputs(self, values: list[Any]) -> bool:
        """Whether this is an array for each input, and not the rows of one."""
        return len(values) == len(self.lib.inputs) and all(
            isinstance(value, np.ndarray) and (port.shape is None or value.ndim == len(port.shape))
            for value, port in zip(values, self.lib.inputs, strict=True)
        )
