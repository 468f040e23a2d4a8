"""Running on another machine, through `lamina-agent`."""

import os
from pathlib import Path

from lamina import _core
from lamina.device import Device, _kind_of
from lamina.errors import InvalidError
from lamina.library import Library


class Session:
    """A connection to an agent. It closes once it, its devices and their modules are all gone."""

    def __init__(self, address: str, machine: _core.Machine, timeout: float | None = None) -> None:
        self.address = address
        self._machine = machine
        self._timeout = timeout
        self._uploads: dict[str, bytes] = {}

    @property
    def target(self) -> str:
        """What to pass to `build` for the agent's machine."""
        return self._machine.target()

    def device(self, dev_type: object, dev_id: int = 0) -> Device:
        """The agent's device for a name or a target, as `lamina.device` takes them."""
        return Device(_kind_of(dev_type, dev_id), self.address, self._machine, self._timeout)

    def cpu(self, dev_id: int = 0) -> Device:
        """The agent's CPU."""
        return self.device("cpu", dev_id)

    def opencl(self, dev_id: int = 0) -> Device:
        """The agent's OpenCL device."""
        return self.device("opencl", dev_id)

    cl = opencl

    def upload(
        self, data: str | os.PathLike[str] | bytes | bytearray, target: str | None = None
    ) -> None:
        """Keep a file, or bytes, for `load_module`, under its own name or else `target`.

        It stays in this process: a program reaches the agent when a module of it is made.
        """
        if isinstance(data, bytes | bytearray):
            if not target:
                raise InvalidError("bytes need a name to be uploaded under: give target")
            self._uploads[target] = bytes(data)
            return
        try:
            self._uploads[target or Path(data).name] = Path(data).read_bytes()
        except OSError as error:
            raise InvalidError(f"cannot read {os.fspath(data)}: {error.strerror}") from error

    def load_module(self, path: str) -> Library:
        """The program that was uploaded under this name."""
        if path not in self._uploads:
            names = ", ".join(map(repr, self._uploads)) or "nothing"
            raise InvalidError(f"{path!r} has not been uploaded; this session has {names}")
        try:
            return Library(_core.Program.from_bytes(self._uploads[path]))
        except InvalidError as error:
            raise InvalidError(f"{path}: {error}") from None

    def remove(self, path: str) -> None:
        """Forget an upload."""
        self._uploads.pop(path, None)

    def __repr__(self) -> str:
        return f"<lamina.rpc.Session {self.address}, {self.target}>"


class LocalSession(Session):
    """This machine, with no agent."""

    def __init__(self) -> None:
        super().__init__("local", _core.Machine())


def connect(
    host: str,
    port: int | None = None,
    key: str | bytes = "",
    session_timeout: float = 0,
    *,
    key_file: str | os.PathLike[str] = "",
    timeout: float | None = None,
) -> Session:
    """Connect to an agent.

    Give a host and a port for TCP, or one address: `tcp://HOST:PORT`, `ssh://[USER@]HOST[:PORT]`,
    `adb://[SERIAL]` or `exec:COMMAND`. Those of ssh and adb may end in `/FOLDER`, for the agent.

    `key_file` is the file that the agent was started with, and `key` is that file's text. `timeout`
    is the seconds that connecting may take, and `session_timeout` is the default `timeout` of the
    modules on the agent's devices.
    """
    if key and key_file:
        raise InvalidError("give either key or key_file, not both")
    address = host
    if port is not None:
        is_bare_ipv6 = ":" in host and not host.startswith("[")
        address = f"tcp://[{host}]:{port}" if is_bare_ipv6 else f"tcp://{host}:{port}"
    text = key.decode(errors="replace") if isinstance(key, bytes) else key
    machine = _core.connect(address, text, os.fsencode(key_file), timeout or 0.0)
    return Session(address, machine, session_timeout or None)
