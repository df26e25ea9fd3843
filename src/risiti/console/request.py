"""One request to the console, as its handler and its template see it."""

import secrets
from collections.abc import Iterable
from contextlib import suppress
from typing import Any, get_args
from urllib.parse import quote, urlencode

from cryptography.exceptions import InvalidTag
from starlette.datastructures import URL, FormData, QueryParams, UploadFile
from starlette.requests import Request
from starlette.responses import RedirectResponse, Response

from risiti.console import forms, navigation, rendering
from risiti.console.router import Finder
from risiti.engine import Engine
from risiti.errors import Invalid, SecretLost, Unauthorized
from risiti.features.reports import lists
from risiti.idempotency import Keyed
from risiti.infra.db import Paging
from risiti.tenants import sessions
from risiti.tenants.keys import Caller
from risiti.tenants.sessions import Session
from risiti.tenants.staff import Role
from risiti.tenants.tenants import Tenant

_ROWS_A_PAGE = 30


class ConsoleRequest:
    keyed: Keyed
    """In an action, the idempotency key, which is the same each time that one form is submitted."""

    def __init__(self, http: Request, find: Finder) -> None:
        self.http, self._find = http, find
        self.path: str = http.scope["path"].rstrip("/")
        self.engine: Engine = http.state.engine
        self.address: str | None = http.state.address
        self.db, self.now = self.engine.db, self.engine.clock.now()
        self.session: Session | None = None
        # A POST's form is read from its body later, once the caller is known.
        self.form = FormData() if http.method == "POST" else FormData(http.query_params)
        self.refused: forms.Refused | None = None
        # Once the person has agreed to an action's question, the effect that they were shown, if any.
        self.answer: str | None = None
        # The page being shown. In an action, the page that held the form.
        self.here = URL(path=quote(self.path), query=http.scope["query_string"].decode("latin-1"))
        self._secure = self.engine.settings.public_url.startswith("https:")
        self._visitor_id = self.cookie("visitor") or secrets.token_hex(32)
        self._forms_shown = 0

    async def resume(self) -> None:
        self.session = await sessions.resume(self.db, self.cookie("session"), self.address, self.now)

    @property
    def signed_in(self) -> Session:
        if self.session is None:
            raise Unauthorized("Sign in first.")
        return self.session

    @property
    def caller(self) -> Caller:
        return self.signed_in.caller

    @property
    def tenant(self) -> Tenant:
        return self.caller.tenant

    def may(self, role: Role) -> bool:
        return self.session is not None and self.session.member.may(role)

    @property
    def query(self) -> QueryParams:
        return QueryParams(self.here.query)

    @property
    def paging(self) -> Paging:
        return Paging(_ROWS_A_PAGE, self.query.get("cursor") or None)

    def link(self, **changes: str | None) -> str:
        """A link to this page with its query changed. It goes back to the first page of the list."""
        query = urlencode({name: it for name, it in {**self.query, "cursor": None, **changes}.items() if it})
        return str(self.here.replace(query=query))

    def own_page(self, target: str) -> URL | None:
        """`target`, if it is one of our pages, so that no form or link can lead elsewhere."""
        path, _, query = target.partition("?")
        is_fit = target.isprintable() and "%00" not in query
        return URL(path=path, query=query) if is_fit and self._find("GET", path) else None

    @property
    def next_page(self) -> str:
        """Where someone was going when they were asked to sign in."""
        return str(self.own_page(self.query.get("next", "")) or "/console")

    def choice(self, name: str, literal: Any) -> Any:
        """A value of the query, if it is one that the `Literal` allows."""
        return self.query[name] if self.query.get(name) in get_args(literal) else None

    async def names(self, *ids: str | None, rows: Iterable[object] = ()) -> dict[str, str]:
        """What to call these ids, and the customers and connections of these rows."""
        linked = [getattr(row, link, None) for row in rows for link in ("customer", "connection")]
        return await lists.names(self.db, self.tenant.id, [*ids, *linked])

    async def usual_currency(self) -> str:
        return await lists.usual_currency(self.db, self.tenant)

    # Reading a form.

    def text(self, name: str) -> str:
        value = self.form.get(name)
        return value.strip() if isinstance(value, str) else ""

    async def file(self, name: str = "file") -> bytes:
        upload = self.form.get(name)
        if not isinstance(upload, UploadFile) or not upload.size:
            raise Invalid(name, "is missing or empty.")
        return await upload.read()

    # Responding.

    def render(self, template: str, /, **values: Any) -> Response:
        shared: dict[str, Any] = {"request": self, "flash": self._flash()}
        if self.session:
            shared |= {"menu": navigation.menu(self.session.member, self._find), "time_zone": self.tenant.time_zone}
        response = rendering.render(template, shared | values, self.refused.refusal.status if self.refused else 200)
        if self.cookie("flash"):
            self.set_cookie(response, "flash", None)
        if self._forms_shown and not self.session:
            self.set_cookie(response, "visitor", self._visitor_id)
        return response

    def done(self, message: str | None = None, to: str | None = None) -> Response:
        """Redirects to `to`, or back to the form's page, which shows `message` once."""
        response = RedirectResponse(to or str(self.here), 303)
        if message:
            self.set_cookie(response, "flash", self.engine.vault.seal(message[:400].encode(), "flash").hex())
        return response

    def _flash(self) -> str | None:
        with suppress(ValueError, InvalidTag, SecretLost):
            return self.engine.vault.unseal(bytes.fromhex(self.cookie("flash")), "flash").decode()
        return None

    def open_form(self, name: str) -> forms.OpenForm:
        self._forms_shown += 1
        refused = self.refused if self.refused and self.refused.form == name else None
        token = (refused and refused.token) or forms.new_token(self.secret)
        return forms.OpenForm(name, self._forms_shown, token, refused)

    @property
    def secret(self) -> str:
        """Signs forms. It names the tenant, so that a tab left open on a test business cannot act in a live one."""
        return self.cookie("session") + self.tenant.id if self.session else self._visitor_id

    def cookie(self, name: str) -> str:
        return self.http.cookies.get(self._cookie_name(name), "")

    def set_cookie(self, response: Response, name: str, value: str | None) -> None:
        max_age = None if value else 0
        response.set_cookie(self._cookie_name(name), value or "", max_age, secure=self._secure, httponly=True)

    def _cookie_name(self, name: str) -> str:
        return f"{'__Host-' if self._secure else ''}risiti_{name}"
