"""Runs `risiti` under a clock that the drill can set. Only a process that is started through this module has one."""

import mmap
import runpy
import sys
import time
from datetime import UTC, datetime, timedelta
from pathlib import Path

from risiti.common.clock import Clock

_BYTES = 8


def set_ahead(file: Path, by: timedelta) -> None:
    """In place, since running processes have the file mapped."""
    file.touch()
    with file.open("r+b") as opened:
        opened.write(int(by.total_seconds()).to_bytes(_BYTES))


def follow(file: Path) -> None:
    """From now on, this process's wall clock is as far ahead as the file says. Its monotonic clock stays right."""
    with file.open("rb") as opened:
        seconds = mmap.mmap(opened.fileno(), _BYTES, access=mmap.ACCESS_READ)
    true_ns = time.time_ns
    time.time_ns = lambda: true_ns() + int.from_bytes(seconds[:]) * 10**9
    time.time = lambda: time.time_ns() / 10**9
    Clock.real_now = lambda _: datetime.fromtimestamp(time.time(), UTC)  # type: ignore[method-assign,assignment]


if __name__ == "__main__":
    follow(Path(sys.argv.pop(1)))
    runpy.run_module("risiti", run_name="__main__")
