"""Where programs run."""

from dataclasses import dataclass, field

from lamina import _core
from lamina.errors import InvalidError


@dataclass(frozen=True)
class Device:
    """The CPU or the OpenCL device, of this machine or of one reached with `rpc.connect`."""

    kind: str
    address: str | None = None
    _machine: _core.Machine = field(default_factory=_core.Machine, repr=False, compare=False)

    @property
    def target(self) -> str:
        """What to pass to `build` for this device's machine."""
        return self._machine.target()

    @property
    def threads(self) -> int:
        """How many threads its machine can keep running."""
        return self._machine.threads()


def _local_device(kind: str, index: int) -> Device:
    if index != 0:
        raise InvalidError(f"there is no {kind} device {index}: the only index is 0")
    return Device(kind)


def cpu(index: int = 0) -> Device:
    """This machine's CPU, with all its cores. `index` is for scripts written for TVM."""
    return _local_device("cpu", index)


def opencl(index: int = 0) -> Device:
    """This machine's OpenCL device. Operators that it lacks run on the CPU."""
    return _local_device("opencl", index)
