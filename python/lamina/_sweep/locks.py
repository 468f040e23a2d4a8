"""Taking turns with every other sweep on this host.

Each lock is an flock on a file in the user's cache folder, so it ends with its process.
"""

import fcntl
import hashlib
import os
import tempfile
from collections.abc import Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, suppress

from lamina.errors import InvalidError


def _cache_folder() -> str:
    """The folder that an agent on this host has by default."""
    for variable, suffix in (("XDG_CACHE_HOME", "lamina"), ("HOME", ".cache/lamina")):
        if base := os.environ.get(variable):
            folder = os.path.join(base, suffix)
            with suppress(OSError):
                os.makedirs(folder, 0o700, exist_ok=True)
            if os.access(folder, os.W_OK | os.X_OK):
                return folder
    folder = os.path.join(tempfile.gettempdir(), f"lamina-{os.getuid()}")
    os.makedirs(folder, 0o700, exist_ok=True)
    if os.lstat(folder).st_uid != os.getuid():
        raise InvalidError("there is no folder of this user's for locks; set XDG_CACHE_HOME")
    return folder


@contextmanager
def _holding(name: str, how: int = fcntl.LOCK_EX) -> Iterator[None]:
    descriptor = os.open(f"{_cache_folder()}/{name}.lock", os.O_RDWR | os.O_CREAT, 0o600)
    try:
        fcntl.flock(descriptor, how)
        yield
    finally:
        os.close(descriptor)


@contextmanager
def _host(how: int) -> Iterator[None]:
    with ExitStack() as held:
        # Whoever waits keeps the gate shut. Otherwise overlapping sharers would starve the rest.
        with _holding("sweep-gate"):
            held.enter_context(_holding("sweep-host", how))
        yield


def sharing_the_host() -> AbstractContextManager[None]:
    """For heavy work, which must not disturb a local measurement."""
    return _host(fcntl.LOCK_SH)


@contextmanager
def alone_on_the_host() -> Iterator[None]:
    """For a local measurement. It also takes its turn in the queue of any agent on this host."""
    with _host(fcntl.LOCK_EX), _holding("queue"):
        yield


def board_turn(public_address: str) -> AbstractContextManager[None]:
    """For a whole job, so that a board does not hold two programs at once."""
    return _holding("sweep-board-" + hashlib.sha256(public_address.encode()).hexdigest()[:16])


@contextmanager
def compile_slot() -> Iterator[None]:
    """One for each core, since fifty boards' compilations at once could fill the memory."""
    slots = [f"sweep-compile-{index}" for index in range(len(os.sched_getaffinity(0)))]
    with ExitStack() as held:
        for slot in slots:
            with suppress(BlockingIOError):
                held.enter_context(_holding(slot, fcntl.LOCK_EX | fcntl.LOCK_NB))
                break
        else:
            held.enter_context(_holding(slots[os.getpid() % len(slots)]))
        yield
