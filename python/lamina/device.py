"""Where programs run."""

from dataclasses import dataclass, field

from lamina import _core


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


def cpu() -> Device:
    """This machine's CPU."""
    return Device("cpu")


def opencl() -> Device:
    """This machine's OpenCL device. Operators that it lacks run on the CPU."""
    return Device("opencl")
