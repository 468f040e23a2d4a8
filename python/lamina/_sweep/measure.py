"""One job on one machine: connect, compile, load and profile."""

import os
import time
from collections.abc import Callable
from contextlib import AbstractContextManager, suppress
from typing import TypeAlias, TypeVar

from lamina import _core, rpc
from lamina._sweep import locks
from lamina._sweep.addresses import without_secrets
from lamina._sweep.feeds import Feeds
from lamina._sweep.fingerprint import Fingerprint
from lamina._sweep.grid import DEFAULT_TIMEOUT_SECONDS, Job, Machine
from lamina._sweep.messages import Answer, Failure, Reply, Request
from lamina._sweep.options import of_kind
from lamina._sweep.text import path_text
from lamina.device import Device, cpu
from lamina.errors import DeviceError, Error
from lamina.executor import GraphModule
from lamina.library import Library, build

# Ends the process with this error, if the block takes more than these seconds.
Deadline: TypeAlias = Callable[[float, str], AbstractContextManager[None]]

_Value = TypeVar("_Value")

_RECONNECT_PAUSES_SECONDS = (1, 4)
# A run sees its timeout only between kernels, and its own error says more than the deadline's.
_GRACE_SECONDS = 3


class Measurer:
    """Serves the requests for one machine, and keeps the connection between them."""

    def __init__(self, deadline: Deadline) -> None:
        self._deadline = deadline
        self._device: Device | None = None

    def serve(self, request: Request) -> Reply:
        reply = self._answer(request)
        if isinstance(reply, Answer):
            return reply
        error = without_secrets(path_text(reply.error), request.machine.address)
        return Failure(error, reply.blame)

    def _answer(self, request: Request) -> Reply:
        try:
            _enter_folder(request)
            if request.work is None:
                self._device = _connect(request.machine)
            elif self._device is None:
                self._device = _reconnect(request.machine)
        except Error as error:
            return Failure(str(error), "machine")
        description = _core.describe_machine(self._device._machine)
        if request.work is None:
            return Answer(description)
        try:
            return Answer(description, self._profile(self._device, *request.work))
        except DeviceError as error:
            if "timed out after" in str(error):
                return Failure(str(error), "job")
            self._device = None
            return Failure(str(error), "accident")
        except (Error, TypeError, OSError, MemoryError) as error:
            return Failure(str(error) or "out of memory", "job")

    def _profile(self, device: Device, job: Job, fingerprint: Fingerprint) -> str:
        if job.machine.is_local:
            with locks.alone_on_the_host():
                lib, feeds = self._compile(device, job, fingerprint)
                late = f"timed out after {job.timeout:g} s"
                with self._deadline(job.timeout + _GRACE_SECONDS, late):
                    return _run(_load(lib, device, job), feeds, job)
        with locks.board_turn(job.machine.public_address):
            with locks.sharing_the_host():
                with locks.compile_slot():
                    lib, feeds = self._compile(device, job, fingerprint)
                module = _in_turn(lambda: _load(lib, device, job))
            return _in_turn(lambda: _run(module, feeds, job))

    def _compile(self, device: Device, job: Job, fingerprint: Fingerprint) -> tuple[Library, Feeds]:
        fingerprint.check_files()
        feeds = Feeds(job.options)
        options = of_kind(job.options, "build")
        options["device"] = _of_job(device, job)
        if options.get("executor") != "vm":
            options["shapes"] = feeds.shapes() | options.get("shapes", {})
        seconds = max(job.timeout, DEFAULT_TIMEOUT_SECONDS)
        with self._deadline(seconds, f"timed out after {seconds:g} s of compiling"):
            return build(job.model.path, **options), feeds


def _enter_folder(request: Request) -> None:
    host = os.uname().nodename
    if request.version != _core.version():
        raise DeviceError(
            f"the worker on {host} has Lamina {_core.version()}, not {request.version}"
        )
    try:
        os.chdir(request.folder)
    except OSError as error:
        raise DeviceError(
            f"the worker on {host} needs the sweep's files in {request.folder}: {error.strerror}"
        ) from None


def _connect(machine: Machine) -> Device:
    if machine.is_local:
        return cpu()
    key_file = os.path.expanduser(machine.key_file)
    if key_file and not os.path.isfile(key_file):
        # Not by name, in case the key itself was pasted there.
        raise DeviceError(f"its key_file is not a file on {os.uname().nodename}")
    return rpc.connect(machine.address, key_file=key_file).cpu()


def _reconnect(machine: Machine) -> Device:
    """Gives an agent that is starting again a moment to do so."""
    for pause in _RECONNECT_PAUSES_SECONDS:
        with suppress(DeviceError):
            return _connect(machine)
        time.sleep(pause)
    return _connect(machine)


def _of_job(device: Device, job: Job) -> Device:
    return Device(job.options.get("device", "cpu"), device.address, device._machine)


def _load(lib: Library, device: Device, job: Job) -> GraphModule:
    options = of_kind(job.options, "module")
    return GraphModule(lib, _of_job(device, job), timeout=job.timeout, **options)


def _run(module: GraphModule, feeds: Feeds, job: Job) -> str:
    feeds.apply_to(module)
    return module.profile(**of_kind(job.options, "profile")).json()


def _in_turn(step: Callable[[], _Value]) -> _Value:
    """Waiting in an agent's queue is no fault of this job, however long it takes."""
    while True:
        try:
            return step()
        except DeviceError as error:
            if "waiting for another client's job" not in str(error):
                raise
