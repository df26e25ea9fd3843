"""What must not cross a fork: a child inherits its parent's sockets, and none of its threads."""

import os
import threading
from collections.abc import Callable
from typing import Generic, TypeVar

T = TypeVar("T")


class PerProcess(Generic[T]):
    """Makes its value on first use in each process.

    A child keeps what its parent made and never touches it, since to close a shared connection ends it for both.
    """

    def __init__(self, make: Callable[[], T]) -> None:
        self._make = make
        self._made: dict[int, T] = {}
        self._locks: dict[int, threading.Lock] = {}  # A lock that was held during a fork stays held in the child.

    def get(self) -> T:
        if (process := os.getpid()) not in self._made:
            with self._locks.setdefault(process, threading.Lock()):
                if process not in self._made:
                    self._made[process] = self._make()
        return self._made[process]
