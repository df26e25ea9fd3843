"""Set SCREENSHOTS to a folder to keep a picture of each page."""

import os

import pytest

from tests.console.business import draft, filled, furnish, guarded
from tests.support.browser import assert_accessible, browser
from tests.support.console import invite, signed_in


@pytest.mark.timeout(600)
@pytest.mark.parametrize(("width", "dark"), [(375, False), (1280, True)])
async def test_axe_finds_nothing_serious_on_any_page(world, merchant, cluster, width, dark):
    ids, owner = await furnish(merchant, cluster), await signed_in(merchant)
    ids["confirm"] = await draft(owner)
    paths = [filled(route, ids) for route in guarded("GET") if not route.path.endswith("/export")]
    paths += ["/console/search?q=0700000001", "/console/search?q=UCE1AAA404", "/console/receipts/unknown"]
    paths += ["/console/sign-in", (await invite(merchant)).url("")]

    async with browser(world) as chromium:
        tab = await chromium.tab(width=width, dark=dark)
        cookies = [{"name": each.key, "value": each.value, "url": world.url} for each in owner.http.cookie_jar]
        await tab.context.add_cookies(cookies)
        for number, path in enumerate(paths):
            await tab.goto(path)
            if folder := os.environ.get("SCREENSHOTS"):
                await tab.screenshot(path=f"{folder}/{width}-{number:02}.png", full_page=True)
            await tab.evaluate("document.querySelectorAll('main details').forEach(each => each.open = true)")
            await assert_accessible(tab)
