"""Starting runner processes, and passing requests to them."""

import os
import pickle
import socket
import subprocess
import sys
import threading
from contextlib import suppress

from lamina._sweep.messages import RUNNER_STARTED, Failure, Reply, Request

_START = """\
import sys
sys.path[:] = sys.argv[2:]
from lamina._sweep.runner_process import fork_runners
fork_runners(int(sys.argv[1]))
"""


class Runners:
    """A runner for each machine, started on demand. Any thread may use it."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._forker: tuple[subprocess.Popen[bytes], socket.socket] | None = None
        self._idle: dict[tuple[str, ...], socket.socket] = {}
        self._all: set[socket.socket] = set()
        self._is_closed = False

    def perform(self, request: Request) -> Reply:
        machine = request.machine
        key = (request.folder, machine.name, machine.address, machine.key_file)
        with self._lock:
            runner = self._idle.pop(key, None)
        runner = self._deliver(pickle.dumps(request), runner)
        try:
            with runner.makefile("rb") as replies:
                reply: Reply = pickle.load(replies)
        except (EOFError, OSError, pickle.UnpicklingError):
            self._discard(runner)
            return Failure("the job's process crashed, or was killed", "accident")
        with self._lock:
            is_spare = self._idle.setdefault(key, runner) is not runner
        if is_spare:
            self._discard(runner)
        return reply

    def close(self) -> None:
        """End every runner, even in the middle of a job."""
        with self._lock:
            self._is_closed = True
            for runner in self._all:
                with suppress(OSError):
                    runner.shutdown(socket.SHUT_RDWR)
            for runner in self._idle.values():
                runner.close()
            self._stop_forker()

    def _deliver(self, request: bytes, runner: socket.socket | None) -> socket.socket:
        """Returns the runner that took the request."""
        if runner is not None:
            with suppress(OSError):
                runner.sendall(request)
                return runner
            self._discard(runner)
        runner = self._fork()
        with suppress(OSError):  # Reading the reply will fail too.
            runner.sendall(request)
        return runner

    def _discard(self, runner: socket.socket) -> None:
        with self._lock:
            self._all.discard(runner)
            runner.close()

    def _fork(self) -> socket.socket:
        # A forker that is being killed still looks alive. That must not cost a job its next try.
        runner, has_started = self._ask_forker()
        if has_started:
            return runner
        self._discard(runner)
        return self._ask_forker()[0]

    def _ask_forker(self) -> tuple[socket.socket, bool]:
        """Returns the new runner's socket, and whether a runner answered on it."""
        ours, theirs = socket.socketpair()
        with self._lock, theirs:
            if not self._is_closed:
                self._all.add(ours)
                with suppress(ConnectionError):
                    socket.send_fds(self._forker_socket(), [b"+"], [theirs.fileno()])
            asked = self._forker
        with suppress(OSError):
            if ours.recv(len(RUNNER_STARTED)):
                return ours, True
        with self._lock:
            if self._forker is asked:
                self._stop_forker()
        return ours, False

    def _forker_socket(self) -> socket.socket:
        if self._forker is None or self._forker[0].poll() is not None:
            self._stop_forker()
            ours, theirs = socket.socketpair()
            with theirs:
                process = subprocess.Popen(
                    [
                        sys.executable,
                        "-c",
                        _START,
                        str(theirs.fileno()),
                        *map(os.path.abspath, sys.path),
                    ],
                    stdin=subprocess.DEVNULL,
                    stdout=subprocess.DEVNULL,
                    pass_fds=[theirs.fileno()],
                    # NumPy would start threads, and a process that forks should have none.
                    env=os.environ | {"OPENBLAS_NUM_THREADS": "1"},
                )
            self._forker = process, ours
        return self._forker[1]

    def _stop_forker(self) -> None:
        if self._forker is not None:
            process, control = self._forker
            control.close()
            process.kill()
            process.wait()
            self._forker = None
