"""An authenticator app, which reads its key off the page."""

import re

import pyotp

from tests.support.console import PASSWORD


class Phone:
    def __init__(self, world, text):
        self.world, self.key = world, re.search(r"(?:[A-Z2-7]{4} ){7}[A-Z2-7]{4}", text)[0].replace(" ", "")

    def code(self):
        return pyotp.TOTP(self.key).at(self.world.clock.now())


async def set_up_app(visitor):
    page = await visitor.get("/console/two-step/set-up")
    phone = Phone(visitor.world, page.text)
    page = await visitor.send(page.form("/set-up"), code=phone.code(), password=PASSWORD)
    phone.recovery = re.findall(r"\b(?:\w{4}-){3}\w{4}\b", page.text)
    assert len(phone.recovery) == 10, page.text
    return phone
