"""The simulated network, as `risiti sandbox` serves it."""

import asyncio
import json
import re

import pytest

from tests.examples.test_shop import exported, running
from tests.features.access.isp import PLAN, SPEED
from tests.support.helpers import program
from tests.support.processes import environment


@pytest.fixture(scope="module")
async def printed(postgresql):
    program("curl", "curl")
    async with running(
        "-m", "risiti", "sandbox", "--port", "0", env=environment(), until="curl $NETWORK/sessions"
    ) as it:
        yield it[1]


@pytest.mark.parametrize("router", ["router", "mikrotik_router"])
async def test_what_it_says_to_type_connects_a_tenant_and_dials_in(world, merchant, printed, router):
    env = environment(url=world.url, api_key=merchant.api_key) | exported(printed) | {"no_proxy": "127.0.0.1"}
    define, add, dial, sessions = printed.splitlines()[-4:]
    if router == "mikrotik_router":
        add, dial = add.partition("or else: ")[2], re.sub("router/dial", dial.partition("or else: ")[2], dial)

    async def type_in(command):
        pipe = asyncio.subprocess.PIPE
        shell = await asyncio.create_subprocess_exec("bash", "-euc", command, env=env, stdout=pipe, stderr=pipe)
        return (await shell.communicate())[0]

    await type_in(f"{define}\n{add}")
    plan = await merchant.post("/v1/plans", PLAN | {"upload_kbps": 5000, "download_kbps": 10_000})
    form = {"customer": (await merchant.customer("AB102"))["id"], "plan": plan["id"], "login": "ab102"}
    path = f"/v1/subscriptions/{(await merchant.post('/v1/subscriptions', form))['id']}"
    await merchant.post(f"{path}/extend", {"period": "P1D", "reason": "A rehearsal"})
    await merchant.post(f"{path}/password", {"password": "example"})
    await world.until_idle()
    assert json.loads(await type_in(dial)) == {"accepted": True, "speed": SPEED, "walled_garden": False}
    assert json.loads(await type_in(sessions))[router] == ["ab102"]

    await merchant.patch(path, {"suspended": True})
    await world.until_idle()
    assert json.loads(await type_in(dial)) == {"accepted": False}
    assert json.loads(await type_in(sessions))[router] == []
