"""Python processes that are forked from one which has imported Risiti already.

Importing is most of a short command's time, and the tests run hundreds of commands. Run as a script, this file is that
parent. Python reads some of the environment as it starts, so children share a parent only if they differ in no more
than Risiti's own settings.
"""

import asyncio
import atexit
import functools
import gc
import json
import os
import runpy
import signal
import socket
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

_LARGEST_REQUEST = 2**17


class Forked:
    """Stands in for `asyncio.subprocess.Process`. It leads a session of its own."""

    def __init__(self, pid, news, stdout, stderr):
        self.pid, self.stdout, self.stderr, self.returncode = pid, stdout, stderr, None
        self._ended = asyncio.create_task(self._await_status(news))

    async def _await_status(self, news):
        self.returncode = int(await news.read())

    async def wait(self):
        await asyncio.shield(self._ended)
        return self.returncode

    async def communicate(self):
        out, err = await asyncio.gather(self.stdout.read(), self.stderr.read())
        await self.wait()
        return out, err

    def send_signal(self, number):
        with suppress(ProcessLookupError):  # Its status may be on its way.
            os.kill(self.pid, number)

    def terminate(self):
        self.send_signal(signal.SIGTERM)

    def kill(self):
        self.send_signal(signal.SIGKILL)


async def python(*args, env, catch_errors=False, errors_to=2, parent=None):
    """Runs `python -m MODULE ...` or `python -c CODE ...`. Errors that are not caught go to the file `errors_to`."""
    (news, out, err), ends = zip(*[await _pipe() for _ in range(3)], strict=True)
    request = json.dumps({"args": list(map(str, args)), "env": env, "cwd": str(Path.cwd())})
    parent = parent or _parent(frozenset(it for it in env.items() if not it[0].startswith(("RISITI_", "PYTEST_"))))
    socket.send_fds(parent, [request.encode()], [*ends[:2], ends[2] if catch_errors else errors_to])
    for end in ends:
        os.close(end)
    return Forked(int(await news.readline()), news, out, err)


async def _pipe():
    reader, (ours, theirs) = asyncio.StreamReader(), os.pipe()
    protocol = asyncio.StreamReaderProtocol(reader)
    await asyncio.get_running_loop().connect_read_pipe(lambda: protocol, os.fdopen(ours, "rb"))
    return reader, theirs


@functools.cache
def _parent(env):
    ours, theirs = socket.socketpair(type=socket.SOCK_DGRAM)
    with theirs:
        command = (sys.executable, "-P", __file__)
        parent = subprocess.Popen(command, stdin=theirs, stdout=subprocess.PIPE, env=dict(env))
    atexit.register(lambda: (parent.kill(), parent.wait(), parent.stdout.close(), ours.close()))
    return ours


def copy_as_parent():
    """A `parent` for `python`, whose children start as this process is now. Call it before any loop or thread runs."""
    ours, theirs = socket.socketpair(type=socket.SOCK_DGRAM)
    if os.fork():
        theirs.close()
        return ours
    os.dup2(theirs.fileno(), 0)
    for number in (1, 2):  # Or whoever reads this process's output would wait for the copy to end too.
        os.dup2(os.open(os.devnull, os.O_WRONLY), number)
    _run_next_child()
    sys.exit()


def _next_child():
    """Returns only in a child, with the request that it is to run."""
    requests, tests = socket.socket(fileno=os.dup(0)), os.getppid()
    requests.settimeout(5)
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)
    while os.getppid() == tests:
        try:
            request, (news, out, err), *_ = socket.recv_fds(requests, _LARGEST_REQUEST, 3)
        except TimeoutError:
            continue
        if os.fork() == 0:
            requests.close()
            _fork_and_report(news, out, err)
            return json.loads(request)
        for each in (news, out, err):
            os.close(each)
    sys.exit()


def _fork_and_report(news, out, err):
    """Returns only in the child. Its parent stays to tell the test its id, and then its exit status."""
    signal.signal(signal.SIGCHLD, signal.SIG_DFL)
    if child := os.fork():
        os.close(out)
        os.close(err)
        os.write(news, b"%d" % os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]))
        os._exit(0)
    os.setsid()
    signal.signal(signal.SIGINT, signal.default_int_handler)  # A shell starts a background job with Ctrl-C ignored.
    os.write(news, b"%d\n" % os.getpid())
    os.close(news)
    for number, handle in enumerate((os.open(os.devnull, os.O_RDONLY), out, err)):
        os.dup2(handle, number)
        os.close(handle)


def _serve():
    from fastapi.routing import iter_route_contexts

    from risiti.api.app import create_api

    list(iter_route_contexts(create_api().routes))  # FastAPI would otherwise prepare the routes in every child.
    _run_next_child()


def _run_next_child():
    gc.freeze()
    request = _next_child()
    os.chdir(request["cwd"])
    os.environ.clear()
    os.environ.update(request["env"])
    option, program, *args = request["args"]
    sys.argv = [option, *args]
    if option == "-m":
        runpy.run_module(program, run_name="__main__", alter_sys=True)
    else:
        exec(program, {"__name__": "__main__"})


if __name__ == "__main__":
    _serve()
