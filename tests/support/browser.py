"""Chromium, driven by Playwright. Its headless shell draws the same pages as the whole browser, with half the work."""

from contextlib import asynccontextmanager

from playwright.async_api import async_playwright, expect

from tests.support.console import session_token
from tests.support.helpers import program

expect.set_options(timeout=30_000)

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
    path = program("chromium-headless-shell", "chromium-headless-shell")
    async with async_playwright() as playwright:
        opened = Browser(world, await playwright.chromium.launch(executable_path=path, args=_QUIET))
        try:
            yield opened
        finally:
            await opened.chromium.close()
    assert opened.violations == []


async def press(tab, name, role="button"):
    await tab.get_by_role(role, name=name, exact=True).first.click()


async def fill(tab, values):
    for label, value in values.items():
        await tab.get_by_label(label).fill(value)


async def sees(tab, text):
    await expect(tab.get_by_role("main")).to_contain_text(text)


async def upload(tab, label, data):
    await tab.get_by_label(label, exact=True).set_input_files({"name": "a.csv", "mimeType": "text/csv", "buffer": data})
    await press(tab, "Preview")
