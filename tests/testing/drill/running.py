"""Runs `risiti drill`. Its engine's processes are forked from it, so they import nothing and share its patches."""

import asyncio
import os
import runpy
import shutil
import sys
import tempfile
from contextlib import asynccontextmanager, suppress
from pathlib import Path
from pkgutil import resolve_name

from tests.support import forking
from tests.support.helpers import ROOT, eventually
from tests.support.processes import environment


@asynccontextmanager
async def scratch_folder():
    """For the drill's temporary files. Afterwards, nothing may be left in it."""
    with tempfile.TemporaryDirectory() as scratch:
        yield Path(scratch)
        assert list(Path(scratch).iterdir()) == []
        await eventually(lambda: not processes_using(scratch), 15)


def processes_using(folder):
    """The command lines of those that work in it, or that were started with it in their environment."""
    found = []
    for process in Path("/proc").glob("[0-9]*"):
        with suppress(OSError):
            if str(folder).encode() in (process / "environ").read_bytes() + bytes((process / "cwd").readlink()):
                found.append((process / "cmdline").read_text().split("\0"))
    return found


async def drill(*options, breakages=(), parts=(), keep_in=None, **variables):
    """Its exit status and its output. Each breakage is a function. If `parts` are given, no others run."""
    async with scratch_folder() as scratch:
        names = [[f"{each.__module__}:{each.__name__}" for each in group] for group in (breakages, parts)]
        program = f"import sys; sys.path.append({str(ROOT)!r}); import {__name__} as it; it.main(*{names})"
        env = environment() | variables
        process = await forking.python("-c", program, scratch, *options, env=env, catch_errors=True)
        try:
            out, err = await process.communicate()
        finally:
            if process.returncode is None:
                process.terminate()
                await process.wait()
        assert out, err.decode()
        assert b"Counting" in err
        if process.returncode:
            (kept,) = scratch.iterdir()
            assert f"kept in {kept}" in err.decode()
            assert {"risiti.log", "timeline.log", "postgres", "simulators"} <= {each.name for each in kept.iterdir()}
            assert (kept / "findings.txt").read_text()
            shutil.move(kept, keep_in) if keep_in else shutil.rmtree(kept)
    return process.returncode, out.decode()


def main(breakages, parts):
    """In the drill's process."""
    import risiti.cli  # noqa: F401
    from risiti.testing.drill import findings, run

    scratch, *options = sys.argv[1:]
    os.chdir(scratch)
    tempfile.tempdir = os.environ["TMPDIR"] = scratch
    findings._EXAMPLES = 1000  # Or one breakage could crowd out another that has the same figure.
    run.PARTS = tuple(map(resolve_name, parts)) or run.PARTS
    for name in breakages:
        resolve_name(name)()
    parent, spawn = forking.copy_as_parent(), asyncio.create_subprocess_exec

    async def fork_python(program, *args, **how):
        if program != sys.executable:
            return await spawn(program, *args, **how)
        return await forking.python(*args[1:], env=how["env"], errors_to=how["stderr"].fileno(), parent=parent)

    asyncio.create_subprocess_exec = fork_python
    sys.argv = ["risiti", "drill", *options]
    runpy.run_module("risiti", run_name="__main__")
