"""docs/guides/integration.md, from `risiti dev` to a verified `order.paid` in examples/shop.py."""

import asyncio
import re
import sys
from contextlib import asynccontextmanager

import aiohttp

from tests.support.helpers import ROOT, eventually, program
from tests.support.processes import environment


@asynccontextmanager
async def running(*args, env, until):
    """Yields the process, and what it printed up to a line that starts with `until`."""
    process = await asyncio.create_subprocess_exec(sys.executable, *args, env=env, stdout=asyncio.subprocess.PIPE)
    try:
        printed = (await process.stdout.readuntil(f"\n{until}".encode())) + await process.stdout.readline()
        yield process, printed.decode()
    finally:
        if process.returncode is None:
            process.terminate()
        await process.wait()


def exported(printed):
    return dict(re.findall(r"^export (\w+)=(\S+)$", printed, re.MULTILINE))


async def follow_the_guide(env):
    guide = (ROOT / "docs/guides/integration.md").read_text()
    commands = "\n".join(re.findall(r"```sh\n(curl .*?)```", guide, re.DOTALL))
    shell = await asyncio.create_subprocess_exec("bash", "-euc", commands, env=env, stdout=asyncio.subprocess.PIPE)
    out, _ = await shell.communicate()
    assert shell.returncode == 0
    return out.decode()


async def test_the_guide_and_the_shop(postgresql):
    program("curl", "curl")
    env = environment() | {"no_proxy": "127.0.0.1"}
    async with running("-m", "risiti", "dev", "--port", "0", env=env, until="Ctrl-C") as (_, printed):
        env |= exported(printed)
        async with (
            running(ROOT / "examples/shop.py", env=env, until="The shop is open") as (shop, printed),
            aiohttp.ClientSession(headers={"Accept": "text/html"}) as browser,
        ):
            url = printed.split()[-1]

            async def load(method, target, **options):
                async with browser.request(method, target, **options) as page:
                    return page.url, await page.text()

            assert '"ok":true' in await follow_the_guide(env | exported(printed))
            assert await shop.stdout.readline() == b"Verified order.paid: shipping A-1\n"

            forged = {"type": "order.paid", "data": {"reference": "X", "amount_minor": 100_000, "currency": "KES"}}
            assert "401" in (await load("POST", f"{url}/webhook", json=forged))[1]

            order, _ = await load("GET", url)
            form = {"key": "k", "method": "Card", "phone": "0700000001", "email": "payer@example.com"}
            checkout, _ = await load("POST", order, data=form)
            back, page = await load("POST", checkout, data={"payer": "decline"})
            assert (back.path, "The payment was declined." in page) == (order.path, True)
            back, _ = await load("POST", checkout, data={"payer": "pay"})
            assert back.query["status"] == "completed"

            async def shipped():
                return "on its way" in (await load("GET", order))[1]

            await eventually(shipped)
            assert await shop.stdout.readline() == f"Verified order.paid: shipping {order.name}\n".encode()
