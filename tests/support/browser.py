"""Chromium, driven by Playwright, and axe's check of accessibility."""

from contextlib import asynccontextmanager

from axe_playwright_python.async_playwright import Axe
from playwright.async_api import async_playwright

from tests.support.console import session_token
from tests.support.helpers import program

# It calls no service of its maker's, and can find no host but this one.
_QUIET = [
    "--disable-background-networking",
    "--disable-component-update",
    "--no-proxy-server",
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
]


class Browser:
    def __init__(self, world, chromium):
        self.world, self.chromium = world, chromium
        self.violations = []

    async def tab(self, merchant=None, role="owner", *, email=None, width=1280, dark=False, **options):
        """With its own cookies, and signed in if a merchant is given. Paths are relative to the server."""
        context = await self.chromium.new_context(
            base_url=self.world.url,
            viewport={"width": width, "height": 800},
            color_scheme="dark" if dark else "light",
            **options,
        )
        if merchant:
            token = await session_token(merchant, role, email)
            await context.add_cookies([{"name": "risiti_session", "value": token, "url": self.world.url}])
        tab = await context.new_page()
        tab.on("console", lambda said: "Content Security Policy" in said.text and self.violations.append(said.text))
        return tab


@asynccontextmanager
async def browser(world):
    """When it closes, no page may have broken its content security policy."""
    path = program("chromium", "chromium")
    async with async_playwright() as playwright:
        opened = Browser(world, await playwright.chromium.launch(executable_path=path, args=_QUIET))
        try:
            yield opened
        finally:
            await opened.chromium.close()
    assert opened.violations == []


async def assert_accessible(tab):
    """Axe finds nothing serious, and the page does not scroll sideways."""
    found = (await Axe().run(tab, options={"resultTypes": ["violations"], "preload": False})).response["violations"]
    serious = [each for each in found if each["impact"] in ("serious", "critical")]
    assert not serious, (tab.url, [(each["id"], [node["html"] for node in each["nodes"]]) for each in serious])
    assert await tab.evaluate("document.documentElement.scrollWidth <= innerWidth"), tab.url
