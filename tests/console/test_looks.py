"""One tour of every template, with axe. Set SCREENSHOTS to a folder to keep pictures of it."""

import os
import re
from importlib.resources import files

import pytest
from axe_playwright_python.base import AXE_SCRIPT

from risiti.console import rendering
from tests.console.business import draft, drafted_correction, filled, furnish, guarded
from tests.support.browser import browser, fill, press, sees, upload
from tests.support.console import invite, signed_in

_SERIOUS = """async () => (await axe.run({resultTypes: ["violations"], preload: false})).violations
    .filter(each => ["serious", "critical"].includes(each.impact))
    .map(each => [each.id, each.nodes.map(node => node.html)])"""
_FITS = "document.documentElement.scrollWidth <= innerWidth"
# The API's reference repeats one block hundreds of times.
_SHORTEN = "document.querySelectorAll('body :nth-of-type(n + 4)').forEach(each => each.remove())"
_STYLED = "[...new Set([...document.querySelectorAll('body *')].map(each => each.localName + '.' + each.classList))]"


class Tour:
    """Axe reads each page on a phone, in light. On a desktop, in dark, it reads those that have a new style."""

    def __init__(self, tab):
        self.tab, self.styled, self.stops = tab, set(), 0

    async def visit(self, path):
        await self.tab.goto(path)
        await self.look()

    async def then(self, text):
        await sees(self.tab, text)
        await self.look()

    async def look(self):
        tab, styled = self.tab, set(await self.tab.evaluate(_STYLED))
        looks = (1280, "dark", not styled <= self.styled), (375, "light", True)
        self.styled |= styled
        self.stops += 1
        await tab.evaluate("document.querySelectorAll('main details').forEach(each => each.open = true)")
        for width, scheme, with_axe in looks:
            await tab.set_viewport_size({"width": width, "height": 800})
            await tab.emulate_media(color_scheme=scheme)
            if folder := os.environ.get("SCREENSHOTS"):
                await tab.screenshot(path=f"{folder}/{width}-{self.stops:02}.png", full_page=True)
            assert await tab.evaluate(_FITS), (tab.url, width)
            if with_axe:
                assert await tab.evaluate(_SERIOUS) == [], (tab.url, width)


@pytest.fixture
def unseen(monkeypatch):
    """The templates that pages name, and that have not been rendered yet."""
    pages = [each.read_text() for each in (files("risiti.console") / "pages").iterdir() if each.is_file()]
    left, render = set(re.findall(r'"([\w/]+\.html)"', "".join(pages))), rendering.render

    def noted(template, *more):
        left.discard(template)
        return render(template, *more)

    monkeypatch.setattr(rendering, "render", noted)
    return left


@pytest.mark.timeout(480)
async def test_no_page_scrolls_sideways_and_axe_finds_nothing_serious(world, merchant, cluster, mpesa, unseen):
    ids, owner = await furnish(merchant, cluster), await signed_in(merchant)
    await owner.submit(f"/console/corrections/{await drafted_correction(owner, ids)}", "Confirm")
    ids["confirm"], ids["corrections"] = await draft(owner), await drafted_correction(owner, ids)
    pay = await merchant.patch("/v1/pay-page", {"enabled": True, "connections": [mpesa.id, ids["connections"]]})
    mpesa.simulator.plan.drop = 1
    await mpesa.simulator.deposit(mpesa.account, 20_000, "AB102")
    mpesa.simulator.plan.drop = 0
    paths = [filled(route, ids) for route in guarded("GET") if not route.path.endswith(("/export", "/search"))]
    paths += ["/console/search?q=0700000001", "/console/search?q=UCE1AAA404", "/console/receipts/unknown"]
    paths += ["/console/reviews?status=resolved", "/console/setup/connections/new/bank"]
    paths += ["/console/sign-in", (await invite(merchant)).url("")]

    async with browser(world) as chromium:
        tab = await chromium.tab()
        cookies = [{"name": each.key, "value": each.value, "url": world.url} for each in owner.http.cookie_jar]
        await tab.context.add_cookies(cookies)
        await tab.add_init_script(AXE_SCRIPT)
        tour = Tour(tab)
        for path in paths:
            await tour.visit(path)
        await tab.goto("/docs")
        assert await tab.evaluate(_FITS)
        await tab.evaluate(_SHORTEN)
        await tour.look()

        await tab.goto(f"/console/setup/connections/{mpesa.id}")
        await press(tab, "Run the check")
        await tour.then("Fine:")
        await tab.goto("/console/setup/keys")
        await press(tab, "Make a key")
        await tour.then("Copy it now")
        await tab.goto("/console/statements")
        await upload(tab, "Statement", mpesa.simulator.statement(mpesa.account))
        await tour.then("New, to be booked")
        await tab.goto("/console/files")
        await upload(tab, "Customers", b"Account,Name,Phone,Balance\nAC-2,Acacia Salon,0700000002,250\n")
        await tour.then("Opening credit")
        await tab.goto("/console/setup/takeover")
        export = {"name": "a.rsc", "mimeType": "text/plain", "buffer": b"/ppp secret add name=a password=b\n"}
        await tab.get_by_label("Export", exact=True).set_input_files(export)
        await tab.get_by_role("button", name="Preview").last.click()
        await tour.then("Cannot be taken over")

        await tab.goto(pay["url"])
        await fill(tab, {"Account number": "AB102", "Amount": "1500", "phone number": "07"})
        await tab.keyboard.press("Enter")
        await tour.then("must be a Kenyan mobile number")
        await fill(tab, {"phone number": "0700000007"})  # The customer's own phone has a prompt open.
        await tab.keyboard.press("Enter")
        await tour.then("Check your phone")
        mpesa.simulator.decline(mpesa.charges[0], "2001")
        await tour.then("The M-Pesa PIN was wrong.")
    assert {each for each in unseen if not each.startswith("two_step/")} == set()  # test_two_step.py tours those.
