"""Someone at the console, with a browser that runs no script: it keeps cookies, follows redirects and sends forms."""

import secrets
from dataclasses import dataclass, field
from html.parser import HTMLParser

import aiohttp
from yarl import URL

from risiti.tenants import sessions, staff
from risiti.tenants.keys import operator_of
from tests.support.merchant import send

PASSWORD = "a long enough password"


@dataclass
class Form:
    action: str
    upload: bool
    values: dict = field(default_factory=dict)
    text: str = ""


class Page(HTMLParser):
    """`text` is what a reader sees, with single spaces. `html` is what was sent."""

    def __init__(self, path, reply):
        super().__init__()
        self.path, self.status, self.headers, self.body = path, reply.status, reply.headers, reply.body
        self.html = reply.body.decode(errors="replace")
        self.forms, self.links, self.tags, self._words, self._form, self._control = [], [], [], [], None, None
        if "html" in reply.headers.get("Content-Type", ""):
            self.feed(self.html)
        self.text = " ".join(" ".join(self._words).split())

    def handle_starttag(self, tag, attributes):
        has = dict(attributes)
        self.tags.append((tag, has))
        if tag == "a":
            self.links.append(has.get("href"))
        elif tag == "form" and has.get("method") == "post":
            self._form = Form(has["action"], "enctype" in has)
            self.forms.append(self._form)
        elif self._form is None:
            return
        elif tag == "input" and has["type"] != "file":
            if has["type"] not in ("checkbox", "radio") or "checked" in has:
                self._form.values[has["name"]] = has.get("value") or ""
        elif tag in ("select", "textarea"):
            self._control = has["name"]
        elif tag == "option" and ("selected" in has or self._control not in self._form.values):
            self._form.values[self._control] = has["value"] or ""

    def handle_endtag(self, tag):
        if tag == "form":
            self._form = None
        elif tag in ("select", "textarea"):
            self._control = None

    def handle_data(self, data):
        self._words.append(data)
        if self._form:
            self._form.text += data
            if self._control and self.lasttag == "textarea":
                self._form.values[self._control] = data

    def form(self, named):
        """The first form whose action ends with `named`, or else whose words hold it."""
        found = [each for each in self.forms if each.action.endswith(named)]
        found += [each for each in self.forms if named in each.text]
        assert found, f"{self.path} ({self.status}) has no form {named!r}: {self.text}"
        return found[0]


class Visitor:
    def __init__(self, world, http):
        self.world, self.http = world, http

    @classmethod
    async def arrive(cls, world):
        jar = aiohttp.CookieJar(unsafe=True)
        return cls(world, await world.stack.enter_async_context(aiohttp.ClientSession(cookie_jar=jar)))

    async def request(self, method, path, *, follow=True, **options):
        reply = await send(self.http, method, self.world.url + path, **options)
        if follow and reply.status == 303 and reply.headers["Location"].startswith("/"):
            return await self.request("GET", reply.headers["Location"])
        return Page(path, reply)

    async def get(self, path, **params):
        return await self.request("GET", path, params=params or None)

    async def send(self, form, values=None, *, follow=True, headers=None, **more):
        """A value in bytes is a file, and None leaves a field out."""
        body = aiohttp.FormData(default_to_multipart=form.upload)
        for name, value in (form.values | (values or {}) | more).items():
            if isinstance(value, bytes):
                body.add_field(name, value, filename="upload")
            elif value is not None:
                body.add_field(name, str(value))
        return await self.request("POST", form.action, data=body, follow=follow, headers=headers)

    async def submit(self, path, named, values=None, **more):
        """Opens a page, and sends one of its forms."""
        return await self.send((await self.get(path)).form(named), values, **more)

    async def agree(self, page):
        """Says yes to the question that an action has asked."""
        (form,) = [each for each in page.forms if "_asked" in each.values] or [page.form("a question")]
        return await self.send(form)

    async def confirm(self, path, named, values=None, **more):
        """As `submit`, for an action that asks first."""
        return await self.agree(await self.submit(path, named, values, **more))


async def invite(merchant, role="owner", email=None):
    world, form = merchant.world, staff.Invitation(email=email or f"{secrets.token_hex(4)}@example.com", role=role)
    return await staff.invite(world.db, operator_of(merchant.tenant), form, world.clock.now())


async def session_token(merchant, role="owner", email=None):
    world, link = merchant.world, await invite(merchant, role, email)
    return await sessions.accept(world.db, link.token, PASSWORD, None, world.clock.now())


async def signed_in(merchant, role="owner", email=None):
    visitor, token = await Visitor.arrive(merchant.world), await session_token(merchant, role, email)
    visitor.http.cookie_jar.update_cookies({"risiti_session": token}, URL(merchant.world.url))
    return visitor
