"""The real command, in real processes."""

import os
import signal
from contextlib import suppress

from tests.support.forking import python
from tests.support.helpers import ROOT


def environment(source=ROOT / "src", **settings):
    kept = {name: value for name, value in os.environ.items() if not name.startswith("RISITI_")}
    return kept | {"PYTHONPATH": str(source)} | {f"RISITI_{name.upper()}": str(v) for name, v in settings.items()}


async def risiti(*args, **settings):
    """Runs a command to its end. Returns its exit status, its output and its errors."""
    process = await python("-m", "risiti", *args, env=environment(**settings), catch_errors=True)
    out, err = await process.communicate()
    return process.returncode, out.decode(), err.decode()


class Process:
    """A command that keeps running, such as `serve`."""

    def __init__(self, process, first_line):
        self.process = process
        self.url = first_line.split()[-1]

    @classmethod
    async def start(cls, *args, **settings):
        process = await python("-m", "risiti", *args, env=environment(**settings))
        first_line = await process.stdout.readline()
        assert first_line, f"risiti {args[0]} did not start"
        return cls(process, first_line.decode())

    async def kill(self):
        if self.process.returncode is None:
            with suppress(ProcessLookupError):
                os.killpg(self.process.pid, signal.SIGKILL)
        await self.process.wait()

    async def stop(self):
        self.process.terminate()
        return await self.process.wait()
