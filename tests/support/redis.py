"""A real Redis on loopback, and what can happen to one."""

import asyncio
import signal
import socket
from contextlib import asynccontextmanager

from redis.asyncio import Redis

from tests.support.helpers import program


class RedisServer:
    def __init__(self, folder):
        with socket.create_server(("127.0.0.1", 0)) as probe:
            self.port = probe.getsockname()[1]
        self.url = f"redis://127.0.0.1:{self.port}/0"
        self.folder = folder

    async def start(self):
        self.process = await asyncio.create_subprocess_exec(
            *(program("redis-server", "redis-server"), "--bind", "127.0.0.1", "--port", str(self.port), "--save", ""),
            cwd=self.folder,
            stdout=asyncio.subprocess.PIPE,
        )
        while b"Ready to accept" not in (line := await self.process.stdout.readline()):
            assert line, "redis-server did not start"

    async def call(self, *command):
        async with Redis.from_url(self.url) as client:
            return await client.execute_command(*command)

    async def flush(self):
        await self.call("FLUSHALL")
        await self.call("SCRIPT", "FLUSH")

    async def freeze(self):
        """It still accepts connections, and answers nothing."""
        self.process.send_signal(signal.SIGSTOP)

    async def kill(self):
        if self.process.returncode is None:
            self.process.kill()
        await self.process.communicate()


@asynccontextmanager
async def running_redis(folder):
    server = RedisServer(folder)
    await server.start()
    try:
        yield server
    finally:
        await server.kill()
