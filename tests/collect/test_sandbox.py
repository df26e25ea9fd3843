"""The simulators' pages and controls, over HTTP."""

import re

import pytest

from tests.collect.rails import COLLECTING
from tests.support.merchant import send

BROWSER = {"Accept": "text/html"}


@pytest.mark.parametrize("provider", COLLECTING)
async def test_every_rail_is_paid_with_a_click(world, merchant, provider):
    line = await merchant.connect(provider)
    payment = await line.pay()

    page = await send(world.http, "GET", payment["checkout_url"] or f"{world.sandbox.url}/phone", headers=BROWSER)
    (action,) = re.findall(r'action="(.*?)"', page.body.decode())
    click = await send(world.http, "POST", world.sandbox.url + action, data={"payer": "pay"})

    assert f"{payment['currency']} 1,000.00" in page.body.decode()
    assert click.headers["Location"].startswith(f"{world.url}/return/" if payment["checkout_url"] else "/phone")
    await merchant.becomes("payments", payment, "completed")


async def test_a_payers_text_stays_text(world, paystack):
    payment = await paystack.pay()
    paystack.charges[0].payer = "<script>alert(1)</script>"

    page = (await send(world.http, "GET", payment["checkout_url"], headers=BROWSER)).body

    assert (b"&lt;script&gt;" in page, b"<script>" in page) == (True, False)
