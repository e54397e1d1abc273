"""Threads take turns at a solver or an accumulator."""

import os
import threading

from ._errors import InputError


class Turns:
    """A lock that does not wait for a thread that a fork has left behind."""

    def __init__(self) -> None:
        self._lock, self._process = threading.RLock(), os.getpid()

    def __enter__(self) -> None:
        process = os.getpid()
        if not self._lock.acquire(blocking=process == self._process):
            raise InputError(
                "another thread was using this object when the process forked"
            )
        self._process = process

    def __exit__(self, *exception: object) -> None:
        self._lock.release()
