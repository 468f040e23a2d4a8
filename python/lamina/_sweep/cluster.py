"""Performing requests on a Dask cluster, whose workers declare machines as resources."""

import math
import time
from collections.abc import Callable, Sequence
from concurrent.futures import Future
from contextlib import ExitStack
from typing import Any

from lamina._sweep.messages import Reply, Request
from lamina._sweep.runners import Runners
from lamina.errors import DeviceError, InvalidError, UnsupportedError

# Dask would wait for ever. This is time enough for a worker to start, or to start again.
_LONGEST_ABSENCE_SECONDS = 30.0
_ROLL_CALL_SECONDS = 1.0

_workers_runners = Runners()


def lamina_job(request: Request) -> Reply:
    """The task that a worker runs, under the name that the dashboard shows."""
    return _workers_runners.perform(request)


def _connect(address: str) -> Any:
    try:
        import distributed
    except ImportError:
        raise UnsupportedError('a scheduler needs Dask: pip install "lamina[cluster]"') from None
    if "@" in address:
        raise InvalidError("a scheduler's address cannot hold a user or a password")
    client: Any = object.__new__(distributed.Client)
    try:
        with ExitStack() as unless_connected:
            # One that failed to start would otherwise hold up the interpreter's exit for a minute.
            unless_connected.callback(client.close)
            client.__init__(address, set_as_default=False, name="lamina-sweep")
            unless_connected.pop_all()
        return client
    except ValueError as error:
        raise InvalidError(f"{address!r} is not the address of a scheduler: {error}") from None
    except (OSError, RuntimeError, TypeError) as error:
        raise DeviceError(f"cannot reach the scheduler at {address}: {error}") from None


class Cluster:
    def __init__(self, address: str, machines: Sequence[str], note: Callable[[str], None]) -> None:
        self._address = address
        self._client = _connect(address)
        self._last_seen = dict.fromkeys(machines, time.monotonic())
        self._last_roll_call = -math.inf
        workers = self._list_workers()
        self._is_undivided = bool(workers) and not any(w["resources"] for w in workers)
        if self._is_undivided:
            note("no worker declares --resources, so each is taken to reach every machine")
        for machine in machines:
            if not self._reach(workers, machine):
                note(f"{self._absence(machine)}; waiting {_LONGEST_ABSENCE_SECONDS:g} s for one")

    def submit(self, request: Request) -> Future[Reply]:
        self._check_scheduler()
        resources = None if self._is_undivided else {request.machine.name: 1}
        executor = self._client.get_executor(pure=False, resources=resources)
        future: Future[Reply] = executor.submit(lamina_job, request)
        return future

    def why_unreachable(self, machine: str) -> str | None:
        if time.monotonic() - self._last_roll_call >= _ROLL_CALL_SECONDS:
            self._check_scheduler()
            workers = self._list_workers()
            self._last_roll_call = time.monotonic()
            for name in self._last_seen:
                if self._reach(workers, name):
                    self._last_seen[name] = self._last_roll_call
        absent_seconds = self._last_roll_call - self._last_seen[machine]
        return self._absence(machine) if absent_seconds > _LONGEST_ABSENCE_SECONDS else None

    def close(self) -> None:
        self._client.close()

    def _list_workers(self) -> list[dict[str, Any]]:
        return list(self._client.scheduler_info(n_workers=-1).get("workers", {}).values())

    def _reach(self, workers: list[dict[str, Any]], machine: str) -> bool:
        return any(self._is_undivided or w["resources"].get(machine, 0) >= 1 for w in workers)

    def _absence(self, machine: str) -> str:
        if any(letter in machine for letter in " ,="):
            return f"no worker can declare {machine!r}: give it a name with no space, comma or ="
        return f'no worker has --resources "{machine}=1"'

    def _check_scheduler(self) -> None:
        if self._client.status != "running":
            raise DeviceError(
                f"lost the scheduler at {self._address}; the store has every finished result"
            )
