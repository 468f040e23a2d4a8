"""The lock on which the calls of one module take turns."""

import os
import threading
from contextlib import AbstractContextManager
from weakref import WeakSet

from lamina.errors import InvalidError


class _Orphaned:
    def __enter__(self) -> None:
        raise InvalidError(
            "this module was in the middle of a call when the process forked; "
            "make a new one from its library"
        )

    def __exit__(self, *_: object) -> None:
        pass


class Turns:
    """Holds a lock that raises, rather than waits forever, if a fork left its holder behind.

    Callers enter `lock` itself, since methods around it would slow the smallest models down.
    """

    def __init__(self) -> None:
        self._real_lock = threading.Lock()
        self.lock: AbstractContextManager[object] = self._real_lock
        _all_turns.add(self)


def _mark_orphans() -> None:
    for turns in _all_turns:
        if turns._real_lock.locked():
            turns.lock = _Orphaned()


_all_turns: WeakSet[Turns] = WeakSet()
os.register_at_fork(after_in_child=_mark_orphans)
