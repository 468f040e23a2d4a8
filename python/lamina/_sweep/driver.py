"""Keeping every lane's next request with the workers."""

from collections.abc import Iterable
from concurrent.futures import FIRST_COMPLETED, CancelledError, Future, wait
from contextlib import suppress
from typing import TypeAlias

from lamina._sweep.addresses import without_secrets
from lamina._sweep.grid import Machine
from lamina._sweep.lanes import Lane, Steps
from lamina._sweep.messages import Failure, Reply
from lamina._sweep.progress import Progress
from lamina._sweep.store import Store
from lamina._sweep.workers import Workers

_Pending: TypeAlias = dict[Future[Reply], tuple[Machine, Steps[None]]]

_TICK_SECONDS = 1


def drive(lanes: Iterable[Lane], workers: Workers, store: Store, progress: Progress) -> None:
    pending: _Pending = {}
    for lane in lanes:
        steps = lane.steps()
        pending[workers.submit(next(steps))] = lane.machine, steps
    while pending:
        wait(pending, _TICK_SECONDS, FIRST_COMPLETED)
        try:
            _advance(pending, workers)
        finally:
            store.commit()  # The machines are at their next jobs meanwhile.
        progress.tick(busy_machines=len(pending))


def _advance(pending: _Pending, workers: Workers) -> None:
    for future, (machine, steps) in list(pending.items()):
        reply = _reply_so_far(future, machine, workers)
        if reply is None:
            continue
        del pending[future]
        with suppress(StopIteration):
            pending[workers.submit(steps.send(reply))] = machine, steps


def _reply_so_far(future: Future[Reply], machine: Machine, workers: Workers) -> Reply | None:
    if not future.done():
        cause = workers.why_unreachable(machine.name)
        return Failure(cause, "machine") if cause and future.cancel() else None
    try:
        return future.result()
    except (Exception, CancelledError) as error:
        text = f"the worker failed: {type(error).__name__}: {error}"
        return Failure(without_secrets(text, machine.address), "accident")
