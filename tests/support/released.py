"""The released version in a real process, so that a test can upgrade data that it really wrote."""

import io
import json
import os
import subprocess
from contextlib import AsyncExitStack, asynccontextmanager
from types import SimpleNamespace
from zipfile import ZipFile

import aiohttp
import pytest
from yarl import URL

from risiti.common.clock import Clock
from tests.support.helpers import ROOT
from tests.support.merchant import Merchant
from tests.support.processes import Process, risiti
from tests.support.world import open_simulators, open_world

RELEASE = "57a0a19"


def unpack_release(folder):
    command = ["git", "-C", ROOT, "archive", "--format=zip", RELEASE, "src"]
    archive = subprocess.run(command, capture_output=True, check=False)
    if archive.returncode:
        (pytest.fail if os.environ.get("CI") else pytest.skip)(f"Commit {RELEASE} is missing: git fetch --unshallow")
    with ZipFile(io.BytesIO(archive.stdout)) as files:
        files.extractall(folder)
    return folder / "src"


class Released:
    """It keeps real time. Give each connection a simulator, since nothing here stops a call to a real host."""

    def __init__(self, stack, source, settings, clock, sandbox, http):
        self.stack, self.source, self.settings, self.clock = stack, source, settings, clock
        self.sandbox, self.shop, self.http = sandbox, sandbox.shop, http
        self._merchants = []

    async def start(self):
        self._server = await Process.start("serve", "--port", 0, source=self.source, **self.settings)
        self.stack.push_async_callback(self._server.kill)
        self.url = self.settings["public_url"] = self._server.url

    async def stop(self):
        if self._server.process.returncode is None:
            await self._server.stop()

    async def command(self, *args, **settings):
        return await risiti(*args, source=self.source, **self.settings | settings)

    async def merchant(self, *options):
        """`options` go to `risiti tenant create`."""
        status, out, err = await self.command("tenant", "create", "A business", "--json", *options)
        assert status == 0, err
        made = json.loads(out)
        self._merchants.append(Merchant(self, SimpleNamespace(id=made["id"], live=False), made["api_key"], self.url))
        return self._merchants[-1]

    async def upgrade(self, **settings):
        """Today's code takes over the database, the address and the simulators. The merchants carry on."""
        await self.stop()
        settings = {"port": URL(self.url).port, "clock": self.clock, "sandbox": self.sandbox} | settings
        world = await self.stack.enter_async_context(open_world(**self.settings | settings))
        for merchant in self._merchants:
            merchant.world = world
        return world


@asynccontextmanager
async def open_released(source, database_url, data_dir):
    settings = {"database_url": database_url, "data_dir": data_dir, "allow_networks": "127.0.0.0/8"}
    async with AsyncExitStack() as stack:
        clock = Clock()
        sandbox = await stack.enter_async_context(open_simulators(clock))
        http = await stack.enter_async_context(aiohttp.ClientSession())
        released = Released(stack, source, settings, clock, sandbox, http)
        await released.start()
        yield released
