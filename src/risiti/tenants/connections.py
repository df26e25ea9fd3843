"""Saves connections, and loads each with its rail and decrypted credentials."""

import asyncio
import hashlib
import json
import secrets
import time
from collections.abc import Collection
from copy import copy
from dataclasses import dataclass, fields, replace
from datetime import datetime, timedelta
from functools import partial
from typing import Any, Literal

from pydantic import Field, SecretStr

from risiti.common.batching import batched
from risiti.common.clock import Clock
from risiti.common.fields import Form, Moment, Name, Url, View, parse
from risiti.common.ids import new_id
from risiti.errors import Conflict, Invalid, NotFound
from risiti.infra import audit
from risiti.infra.db import Database, Page, Paging, Row, Sql, columns, one, page, shared, unnested
from risiti.infra.net import guard
from risiti.infra.net.http import Clients
from risiti.infra.settings import Settings
from risiti.outbox import Event, NewJob, enqueue, publish
from risiti.rails.listing import Lists
from risiti.rails.mix_ups import refuse_public_keys
from risiti.rails.rail import BusinessNumber, Context, Credentials
from risiti.rails.registry import RAILS
from risiti.rails.sending import Sends
from risiti.tenants import breakers, evidence, initiators
from risiti.tenants.connection import Connection, Urls
from risiti.tenants.keys import Caller
from risiti.tenants.recording import TrialRecorder
from risiti.tenants.tenants import Tenant
from risiti.tenants.tokens import Tokens
from risiti.tenants.vault import LOST, IsLost, Vault

PULL_JOB = "connection.pull"
BALANCE_JOB = "balance.read"
_FIRST_PULL = timedelta(hours=1)
_CACHE_SECONDS = 2
_JUST_EXPIRED_SECONDS = 0.25
_OF_PROVIDER = "SELECT * FROM connections WHERE tenant_id = $1 AND provider = $2 AND sealed <> $3 ORDER BY id"
_WITH_BREAKER = """(
    SELECT connections.*, open_until, last_failure, refused IS NOT NULL AS sends_halted
    FROM breakers LEFT JOIN operators USING (tenant_id, connection_id)
    JOIN connections ON (connections.tenant_id, id) = (breakers.tenant_id, connection_id)) AS joined"""

TrialStatus = Literal["not_yet_tried", "simulated", "passed", "failed"]


class ConnectionChange(Form):
    name: Name | None = None
    credentials: dict[str, Any] = Field({}, description="On a change, only the fields to replace.")
    base_url: Url | None = Field(None, description="Test tenants only: a simulator to call instead.")
    books_from: Moment | None = Field(None, description="Money from before this is noted, not credited.")
    shared: bool = Field(False, description="Other systems take payments here too: book theirs without a review.")
    enabled: bool = Field(True, description="A disabled connection starts nothing, and still books notices.")


class NewConnection(ConnectionChange):
    provider: str = Field(json_schema_extra={"enum": list(RAILS)})


class ConnectionView(View):
    id: str
    provider: str
    name: str
    details: dict[str, Any] = Field(description="The credentials that are not secret.")
    webhook_url: str | None = Field(description="Null for a key without `manage`, and while `secret_lost`.")
    secret_lost: IsLost
    base_url: str | None
    books_from: datetime | None
    shared: bool
    enabled: bool
    breaker: breakers.State
    last_failure: dict[str, Any] | None
    sends_halted: bool = Field(description="The initiator's password was refused. Change the credentials to go on.")
    trial_status: TrialStatus = Field(
        description="By the last trial that passed or failed with these credentials and this `base_url`. "
        "`simulated` is not yet tried either: only a simulator has answered."
    )
    open_trial: str | None
    created_at: datetime

    def shown_to(self, caller: Caller) -> "ConnectionView":
        """Some providers sign nothing, so whoever knows the webhook URL can forge a payment."""
        return self if caller.manage else self.model_copy(update={"webhook_url": None})


@dataclass(frozen=True, slots=True)
class _Secrets:
    credentials: dict[str, Any]
    url_secret: str


@dataclass(slots=True)
class _Cached:
    connection: Connection
    stored: tuple[Tenant, Row]
    fresh_until: float


@batched
async def _stored(db: Sql, ids: list[str]) -> list[tuple[Tenant, Row] | None]:
    rows = await db.fetch(
        f"""SELECT tenant.*, found.* FROM {unnested(("text",))} AS wanted(id),
            LATERAL (SELECT * FROM connections WHERE id = wanted.id OFFSET 0) AS found,
            LATERAL (SELECT {columns(Tenant)} FROM tenants WHERE id = found.tenant_id OFFSET 0) AS tenant""",
        list(set(ids)),
    )
    found, split = dict[str, tuple[Tenant, Row]](), len(fields(Tenant))
    for row in rows:
        items = list(row.items())
        own = dict(items[split:])
        found[own["id"]] = Tenant(**dict(items[:split])), own
    return [found.get(id) for id in ids]


class Connections:
    def __init__(self, db: Database, vault: Vault, http: Clients, clock: Clock, settings: Settings) -> None:
        self._db = self._pool = db
        self._vault = vault
        self._http = http
        self._clock = clock
        self._settings = settings
        self._tokens = Tokens(db, vault, clock)
        self._cache: dict[str, _Cached] = {}

    def on(self, db: Database) -> "Connections":
        """A copy that uses `db`. Tokens and recordings keep using the pool, as they are part of provider calls."""
        other = copy(self)
        other._db = db
        return other

    async def create(self, caller: Caller, form: NewConnection) -> ConnectionView:
        """Saves it without calling the provider, so its credentials are not checked yet."""
        if form.provider not in RAILS:
            raise Invalid("provider", f"is not one of {', '.join(RAILS)}.")
        tenant, id, now = caller.tenant, new_id("con"), self._clock.now()
        credentials = _vetted(tenant, form.provider, form.credentials)
        base_url = await self._vetted_url(tenant, form.base_url)
        account = await self._name_in_keys(tenant, form.provider, credentials.account() or id)
        url_secret = secrets.token_hex(32)
        async with self._db.transaction() as tx:
            await tx.execute(
                """INSERT INTO connections (tenant_id, id, provider, name, account, sealed, base_url, books_from,
                                            shared, enabled, created_at)
                   VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9, $10, $11)""",
                *(tenant.id, id, form.provider, form.name or RAILS[form.provider].title, account),
                self._seal(id, form.credentials, url_secret),
                *(base_url, form.books_from, form.shared, form.enabled, now),
            )
            await self._remember_url(tx, id, url_secret)
            await tx.execute("INSERT INTO breakers (tenant_id, connection_id) VALUES ($1, $2)", tenant.id, id)
            await audit.write(tx, caller.actor, now, id, "created")
            kinds = [PULL_JOB, BALANCE_JOB] if issubclass(RAILS[form.provider], Lists) else [BALANCE_JOB]
            timer = partial(NewJob, tenant_id=tenant.id, lane=id, once=id, run_at=now + _FIRST_PULL, created_at=now)
            await enqueue(tx, [timer(kind=kind) for kind in kinds])
        return await self.view(tenant, id)

    async def to_same_account(self, tenant: Tenant, form: NewConnection) -> list[Connection]:
        """The connections that a new one would duplicate. It refuses credentials as `create` does."""
        wanted = _identity(_vetted(tenant, form.provider, form.credentials))
        rows = await self._db.fetch(_OF_PROVIDER, tenant.id, form.provider, LOST)
        return [each for row in rows if _identity((each := self._connect(tenant, row)).rail.credentials) == wanted]

    async def _name_in_keys(self, tenant: Tenant, provider: str, account: str) -> str:
        """How an earlier connection named this account in receipts' keys, so that both give the same keys."""
        for row in await self._db.fetch(_OF_PROVIDER, tenant.id, provider, LOST):
            if self._connect(tenant, row).rail.credentials.account() == account:
                return str(row["account"])
        return hashlib.sha256(account.encode()).hexdigest()[:12]

    async def change(self, caller: Caller, id: str, form: ConnectionChange) -> ConnectionView:
        tenant, changes = caller.tenant, form.model_dump(exclude_unset=True, exclude={"credentials"})
        if "base_url" in changes:
            changes["base_url"] = await self._vetted_url(tenant, form.base_url)
        async with self._db.transaction() as tx:
            old = await one(tx, "connection", "connections", tenant.id, id, "FOR NO KEY UPDATE")
            new, sealed = {**old, **changes}, old["sealed"]
            has_new_credentials = False
            if new["base_url"] not in (old["base_url"], None) and not self._repeats_secrets(old, form):
                raise Invalid("credentials", "must be sent again with a new base_url, which will receive them.")
            if form.credentials:
                kept = _Secrets({}, secrets.token_hex(32)) if sealed == LOST else self._unseal(old)
                given = kept.credentials | form.credentials
                merged = {name: value for name, value in given.items() if value is not None}
                account = _vetted(tenant, old["provider"], merged, form.credentials).account()
                if sealed != LOST and account != self._connect(tenant, old).rail.credentials.account():
                    await _require_no_payout_under_way(tx, tenant.id, id)
                sealed, has_new_credentials = self._seal(id, merged, kept.url_secret), merged != kept.credentials
                await self._remember_url(tx, id, kept.url_secret)
            await tx.execute(
                """UPDATE connections SET name = $3, sealed = $4, base_url = $5, books_from = $6, shared = $7,
                       enabled = $8 WHERE tenant_id = $1 AND id = $2""",
                *(tenant.id, id, new["name"] or old["name"], sealed),
                *(new["base_url"], new["books_from"], new["shared"], new["enabled"]),
            )
            if form.credentials or "base_url" in changes:
                await breakers.reset(tx, tenant.id, id)
                await evidence.forget(tx, tenant.id, id, "check")
            if has_new_credentials or new["base_url"] != old["base_url"]:
                untried = "UPDATE connections SET trial_status = 'not_yet_tried', open_trial = NULL WHERE id = $1"
                await tx.execute(untried, id)
            rail = RAILS[old["provider"]]
            if issubclass(rail, Sends) and form.credentials.keys() & {*rail.initiator_fields, *rail.pin_fields}:
                await initiators.forget(tx, tenant.id, id)
            changed = ", ".join(sorted(form.model_fields_set))
            await audit.write(tx, caller.actor, self._clock.now(), id, "changed", changed)
            # These decide where money goes, and whose notices are believed.
            if names := sorted(form.credentials) + (["base_url"] if new["base_url"] != old["base_url"] else []):
                data = {"id": id, "name": old["name"], "fields": ", ".join(names), "by": caller.actor.name}
                await publish(tx, [Event(tenant.id, "connection.changed", id, data, self._clock.now())])
        self._cache.pop(id, None)
        return await self.view(tenant, id)

    async def view(self, tenant: Tenant, id: str) -> ConnectionView:
        return self._view(tenant, await one(self._db, "connection", _WITH_BREAKER, tenant.id, id))

    async def find(self, tenant: Tenant, paging: Paging) -> Page[ConnectionView]:
        return await page(self._db, partial(self._view, tenant), _WITH_BREAKER, tenant.id, paging)

    async def get(self, tenant: Tenant, id: str) -> Connection:
        return await self._load(id, tenant.id)

    async def by_id(self, id: str) -> Connection:
        """For a job or a webhook, which has no caller. Never pass an id that a tenant gave."""
        return await self._load(id, None)

    async def _load(self, id: str, tenant_id: str | None) -> Connection:
        stored = await _stored(db := shared(self._db), id)
        if stored is None or tenant_id not in (None, stored[0].id):
            raise NotFound("connection", id)
        # Unsealing and checking the credentials is most of the work, so it is done only when something has changed.
        cached = self._cache.get(id)
        connection = cached.connection if cached and cached.stored == stored else self._connect(*stored)
        if db is self._pool:  # What a transaction sees may never be committed.
            self._cache[id] = _Cached(connection, stored, time.monotonic() + _CACHE_SECONDS)
        return connection

    async def recent(self, id: str) -> Connection:
        """As `by_id`, but perhaps two seconds old, which spares each webhook a query."""
        if cached := self._cache.get(id):
            if (expired_for := time.monotonic() - cached.fresh_until) < 0:
                return cached.connection
            # On a busy connection, one request refreshes it and the others carry on. A quiet one's may be hours old.
            if expired_for < _JUST_EXPIRED_SECONDS:
                cached.fresh_until = time.monotonic() + _CACHE_SECONDS
        return await self.by_id(id)

    async def until_every_node_knows(self, changed_at: datetime) -> None:
        """Waits out what is left of the time for which another node may take webhooks by an older copy."""
        age = (self._clock.now() - changed_at).total_seconds()
        await asyncio.sleep(min(_CACHE_SECONDS - age, _CACHE_SECONDS))

    async def open_trial(self, tx: Sql, id: str, trial_id: str) -> None:
        await tx.execute("UPDATE connections SET open_trial = $2 WHERE id = $1", id, trial_id)
        self._cache.pop(id, None)

    async def end_trial(self, tx: Sql, id: str, trial_id: str, status: TrialStatus | None) -> None:
        """It counts for nothing if the credentials or the base URL have changed since it was opened."""
        await tx.execute(
            """UPDATE connections SET open_trial = NULL, trial_status = coalesce($3, trial_status)
               WHERE id = $1 AND open_trial = $2""",
            *(id, trial_id, status),
        )
        self._cache.pop(id, None)

    async def business_numbers(self, db: Sql, tenant_id: str, currency: str) -> dict[str, BusinessNumber]:
        """The paybills and tills of a tenant's enabled connections, by connection and oldest first."""
        query, numbers = "SELECT * FROM connections WHERE tenant_id = $1 AND enabled AND sealed <> $2 ORDER BY id", {}
        for row in await db.fetch(query, tenant_id, LOST):
            number = RAILS[row["provider"]].credentials_form(**self._unseal(row).credentials).business_number()
            if number and number.currency == currency:
                numbers[row["id"]] = number
        return numbers

    async def remember_urls(self) -> None:
        """For connections from before `url_digests`. A migration could not do this, as it has no secret key."""
        for row in await self._db.fetch("SELECT * FROM connections WHERE url_digests = '{}' AND sealed <> $1", LOST):
            await self._remember_url(self._db, row["id"], self._unseal(row).url_secret)

    async def _remember_url(self, db: Sql, id: str, url_secret: str) -> None:
        await db.execute(
            "UPDATE connections SET url_digests = url_digests || $2::bytea WHERE id = $1 AND $2 <> ALL (url_digests)",
            *(id, Urls(self._settings.public_url, id, bytes.fromhex(url_secret)).digest),
        )

    def _repeats_secrets(self, row: Row, form: ConnectionChange) -> bool:
        """Whether the change gives every secret again. If not, a new URL could be used to steal the stored ones."""
        if row["sealed"] == LOST:
            return bool(form.credentials)
        stored = RAILS[row["provider"]].credentials_form(**self._unseal(row).credentials)
        return all(name in form.credentials for name, value in stored if isinstance(value, SecretStr))

    def _connect(self, tenant: Tenant, row: Row) -> Connection:
        kept, rail = self._unseal(row), RAILS[row["provider"]]
        urls = Urls(self._settings.public_url, row["id"], bytes.fromhex(kept.url_secret), row["url_digests"])
        context = Context(
            account=row["account"],
            base_url=row["base_url"],
            live=tenant.live,
            callback_url=urls.callback,
            http=self._http.reaching(tenant.may_reach(self._settings)),
            tokens=self._tokens,
            clock=self._clock,
            settings=self._settings,
        )
        credentials = rail.credentials_form(**kept.credentials)
        if row["open_trial"]:
            recorder = TrialRecorder(self._pool, tenant.id, row["open_trial"], rail(credentials, context))
            context = replace(context, recorder=recorder)
        stored = ("id", "provider", "name", "books_from", "shared", "enabled", "open_trial", "created_at")
        return Connection(
            tenant=tenant,
            urls=urls,
            rail=rail(credentials, context),
            **{name: row[name] for name in stored},
        )

    def _view(self, tenant: Tenant, row: Row) -> ConnectionView:
        details, webhook_url = {}, None
        if row["sealed"] != LOST:
            connection = self._connect(tenant, row)
            details = {name: value for name, value in connection.rail.credentials if _is_plain(value)}
            webhook_url = connection.urls.callback(connection.rail.webhook_topic)
        breaker = breakers.state(row["open_until"], self._clock.now())
        return ConnectionView.model_validate(
            {**row, "details": details, "webhook_url": webhook_url, "breaker": breaker}
        )

    def _seal(self, id: str, credentials: dict[str, Any], url_secret: str) -> bytes:
        return self._vault.seal(json.dumps({"credentials": credentials, "url_secret": url_secret}).encode(), id)

    def _unseal(self, row: Row) -> _Secrets:
        return _Secrets(**json.loads(self._vault.unseal(row["sealed"], row["id"])))

    async def _vetted_url(self, tenant: Tenant, base_url: str | None) -> str | None:
        if base_url is None:
            return None
        if tenant.live:
            raise Invalid("base_url", "can be set only by a test tenant.")
        await guard.vet_url("base_url", base_url, tenant.may_reach(self._settings))
        return base_url.rstrip("/")


def _vetted(tenant: Tenant, provider: str, values: dict[str, Any], changed: Collection[str] = ()) -> Credentials:
    credentials = parse(RAILS[provider].credentials_form, values, "credentials")
    refuse_public_keys(credentials, changed or values)
    if credentials.is_live() not in (None, tenant.live):
        raise Invalid("credentials", f"are {'test' if tenant.live else 'live'} keys, and this tenant is {tenant.mode}.")
    return credentials


async def _require_no_payout_under_way(tx: Sql, tenant_id: str, id: str) -> None:
    """Another account never heard of such a payout, so it would take the resend for a new one."""
    query = "SELECT id FROM payouts WHERE tenant_id = $1 AND connection_id = $2 AND status = 'processing' LIMIT 1"
    if payout := await tx.fetchval(query, tenant_id, id):
        raise Conflict(
            "These details name another account, and a payout from the present one has not ended. "
            "Change them once it has, or add a new connection.",
            payout=payout,
        )


def _identity(credentials: Credentials) -> object:
    """Where no number names the account, its secret key does."""
    return credentials.account() or dict(credentials).get("secret_key") or credentials


def _is_plain(value: Any) -> bool:
    return isinstance(value, str | int | bool)
