"""The processes that do jobs, so that a crash or a hang costs one job and no more.

One process imports Lamina, and forks a runner for each socket that it is sent. Python's own pools
do not serve: they run the user's script again, and Dask's workers may not start them.
"""

import os
import pickle
import select
import signal
import socket
import threading
import traceback
import warnings
from collections.abc import Iterator
from contextlib import contextmanager

from lamina import _core
from lamina._sweep.measure import Measurer
from lamina._sweep.messages import RUNNER_STARTED, Failure, Reply
from lamina.errors import Note

# A Dask worker outlives its sweeps, and should not stay logged in to their boards.
_LONGEST_IDLE_SECONDS = 60


def fork_runners(control_descriptor: int) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # The sweep decides what Ctrl-C ends.
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)
    warnings.simplefilter("ignore", Note)
    _core.spell_options_as_toml()
    control = socket.socket(fileno=control_descriptor)
    while descriptors := socket.recv_fds(control, 1, 1)[1]:
        with socket.socket(fileno=descriptors[0]) as sweep:
            if os.fork() == 0:
                control.close()
                try:
                    _Runner(sweep).serve()
                except Exception:
                    traceback.print_exc()
                finally:
                    os._exit(0)


class _Runner:
    def __init__(self, sweep: socket.socket) -> None:
        sweep.set_inheritable(False)
        self._sweep = sweep

    def serve(self) -> None:
        signal.signal(signal.SIGCHLD, signal.SIG_DFL)
        threading.Thread(target=self._exit_when_hung_up_on, daemon=True).start()
        measurer = Measurer(self._deadline)
        with self._sweep.makefile("rb") as requests:
            try:
                self._sweep.sendall(RUNNER_STARTED)
                while select.select([self._sweep], [], [], _LONGEST_IDLE_SECONDS)[0]:
                    self._send(measurer.serve(pickle.load(requests)))
            except (EOFError, ConnectionError):
                return

    def _send(self, reply: Reply) -> None:
        self._sweep.sendall(pickle.dumps(reply))

    def _exit_when_hung_up_on(self) -> None:
        hang_up = select.poll()
        hang_up.register(self._sweep, select.POLLHUP)
        hang_up.poll()
        os._exit(0)

    @contextmanager
    def _deadline(self, seconds: float, error: str) -> Iterator[None]:
        def give_up() -> None:
            self._sweep.shutdown(socket.SHUT_RD)  # So that no further job is sent here.
            self._send(Failure(error, "job"))
            os._exit(0)

        timer = threading.Timer(min(seconds, threading.TIMEOUT_MAX), give_up)
        timer.start()
        try:
            yield
        finally:
            timer.cancel()
