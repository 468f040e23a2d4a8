"""Where programs run."""

import sys
from collections.abc import Sequence
from dataclasses import dataclass, field
from types import ModuleType
from typing import Any

from lamina import _core
from lamina.errors import InvalidError, UnsupportedError

# TVM's names and type codes for a device or its target, and Lamina's targets.
_CPU_NAMES = ("1", "c", "cpu", "llvm", "native", "generic", "aarch64", "x86-64-v3", "x86-64-v4")
_OPENCL_NAMES = ("4", "cl", "opencl")


@dataclass(frozen=True)
class Device:
    """The CPU or the OpenCL device, of this machine or of one reached with `rpc.connect`."""

    kind: str
    address: str | None = None
    _machine: _core.Machine = field(default_factory=_core.Machine, repr=False, compare=False)
    _timeout: float | None = field(default=None, repr=False, compare=False)

    @property
    def target(self) -> str:
        """What to pass to `build` for this device's machine."""
        return self._machine.target()

    @property
    def threads(self) -> int:
        """How many threads its machine can keep running."""
        return self._machine.threads()

    def sync(self) -> None:
        """For scripts written for TVM. Every call has finished when it returns."""


def _kind_of(dev_type: object, dev_id: int) -> str:
    name = str(dev_type).strip().partition(" ")[0].partition("+")[0]
    if name not in _CPU_NAMES + _OPENCL_NAMES:
        raise UnsupportedError(f"the device '{dev_type}' is not supported; choose cpu or opencl")
    kind = "cpu" if name in _CPU_NAMES else "opencl"
    if dev_id != 0:
        raise InvalidError(f"there is no {kind} device {dev_id}: the only index is 0")
    return kind


def _main_device(devices: Device | Sequence[Device] | None) -> Device | None:
    """TVM lists a CPU beside the GPU, where an OpenCL device here includes its CPU."""
    if devices is None:
        return None
    listed: Sequence[Any] = devices if isinstance(devices, list | tuple) else [devices]
    for given in listed:
        if not isinstance(given, Device):
            raise TypeError(f"device comes from lamina.cpu or opencl, not {type(given).__name__}")
    return min(listed, key=lambda given: given.kind == "cpu", default=None)


def device(dev_type: object, dev_id: int = 0) -> Device:
    """This machine's device for a name or a target, such as "cpu" or "llvm -mcpu=haswell"."""
    return Device(_kind_of(dev_type, dev_id))


def cpu(index: int = 0) -> Device:
    """This machine's CPU, with all its cores. `index` is for scripts written for TVM."""
    return device("cpu", index)


def opencl(index: int = 0) -> Device:
    """This machine's OpenCL device. Operators that it lacks run on the CPU."""
    return device("opencl", index)


class _CallableModule(ModuleType):
    """`lamina.device` is both this module and, as in TVM, a function."""

    __call__ = staticmethod(device)


sys.modules[__name__].__class__ = _CallableModule
