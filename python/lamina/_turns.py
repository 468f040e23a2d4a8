"""The lock on which the calls of one module take turns."""

import os
import threading
from weakref import WeakSet

from lamina.errors import InvalidError


class Turns:
    """A lock that raises, rather than waits forever, if its holder was left behind by a fork."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._orphaned = False
        _all_turns.add(self)

    def __enter__(self) -> None:
        if self._orphaned:
            raise InvalidError(
                "this module was in the middle of a call when the process forked; "
                "make a new one from its library"
            )
        self._lock.acquire()

    def __exit__(self, *_: object) -> None:
        self._lock.release()


def _mark_orphans() -> None:
    for turns in _all_turns:
        turns._orphaned = turns._lock.locked()


_all_turns: WeakSet[Turns] = WeakSet()
os.register_at_fork(after_in_child=_mark_orphans)
