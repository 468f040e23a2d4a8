"""Running on another machine, through `lamina-agent`."""

import os

from lamina import _core
from lamina.device import Device
from lamina.errors import InvalidError


class Session:
    """A connection to an agent. It closes once it, its devices and their modules are all gone."""

    def __init__(self, address: str, machine: _core.Machine) -> None:
        self.address = address
        self._machine = machine

    @property
    def target(self) -> str:
        """What to pass to `build` for the agent's machine."""
        return self._machine.target()

    def cpu(self) -> Device:
        """The agent's CPU."""
        return Device("cpu", self.address, self._machine)

    def opencl(self) -> Device:
        """The agent's OpenCL device."""
        return Device("opencl", self.address, self._machine)

    def __repr__(self) -> str:
        return f"<lamina.rpc.Session {self.address}, {self.target}>"


def connect(
    host: str,
    port: int | None = None,
    key: str | bytes = "",
    *,
    key_file: str | os.PathLike[str] = "",
    timeout: float | None = None,
) -> Session:
    """Connect to an agent.

    Give a host and a port for TCP, or one address: `tcp://HOST:PORT`, `ssh://[USER@]HOST[:PORT]`,
    `adb://[SERIAL]` or `exec:COMMAND`. `key_file` is the file that the agent was started with, and
    `key` is that file's text. `timeout` is in seconds.
    """
    if key and key_file:
        raise InvalidError("give either key or key_file, not both")
    address = host
    if port is not None:
        is_bare_ipv6 = ":" in host and not host.startswith("[")
        address = f"tcp://[{host}]:{port}" if is_bare_ipv6 else f"tcp://{host}:{port}"
    text = key.decode(errors="replace") if isinstance(key, bytes) else key
    return Session(address, _core.connect(address, text, os.fsencode(key_file), timeout or 0.0))
