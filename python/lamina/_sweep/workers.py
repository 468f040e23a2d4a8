"""Where requests are performed: the interface, and this host."""

from concurrent.futures import Future, ThreadPoolExecutor
from typing import Protocol

from lamina._sweep.messages import Reply, Request
from lamina._sweep.runners import Runners


class Workers(Protocol):
    def submit(self, request: Request) -> Future[Reply]: ...

    def why_unreachable(self, machine: str) -> str | None:
        """Why waiting any longer for this machine's request is pointless, if it is."""

    def close(self) -> None: ...


class ThisHost:
    def __init__(self, machines: int) -> None:
        self._runners = Runners()
        self._threads = ThreadPoolExecutor(machines, "lamina-sweep")

    def submit(self, request: Request) -> Future[Reply]:
        return self._threads.submit(self._runners.perform, request)

    def why_unreachable(self, machine: str) -> str | None:
        return None

    def close(self) -> None:
        self._runners.close()
        self._threads.shutdown(cancel_futures=True)
