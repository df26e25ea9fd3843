"""Subscribers by state, plan and tag. States go by the clock, so they are right even while timers are behind."""

import json
from collections.abc import AsyncIterator, Sequence
from dataclasses import replace
from datetime import datetime, timedelta
from typing import Annotated, Any, Literal, get_args

from pydantic import AfterValidator, Field

from risiti.common.fields import Form, Id, View, line
from risiti.common.money import Money
from risiti.features.subscriptions import plans
from risiti.features.subscriptions.model import Status, tidy_tags
from risiti.infra.db import Page, Paging, Row, Sql, page
from risiti.infra.spreadsheets.writing import Cell, Output, Rows

State = Literal["active", "ending", "grace", "expired", "not_restored", "suspended", "cancelled"]
Tag = Annotated[str, line(200), AfterValidator(lambda typed: ", ".join(tidy_tags([typed])))]

_WEEK = timedelta(days=7)
_PAGE_ROWS = 500

_SUBSCRIBERS = """(
    SELECT line.*, customers.account_number, customers.name, customers.phone, customers.email,
           customers.metadata,
           plans.name AS plan_name, plans.amount_minor AS price_minor, plans.currency,
           line.enabled AND NOT suspended AS is_running,
           to_char(CASE WHEN status IN ('active', 'grace') THEN 2e10 - extract(epoch FROM paid_until)
                        ELSE coalesce(extract(epoch FROM paid_until), 0) END, 'FM00000000000') || line.id AS urgency
    FROM subscriptions AS line
    JOIN customers ON (customers.tenant_id, customers.id) = ($1, customer_id)
    JOIN plans ON (plans.tenant_id, plans.id) = ($1, plan_id)
    WHERE line.tenant_id = $1) AS subscribers"""

# `?` is now. The narrowest comes first. While the network is disabled in Risiti, no job marks anyone as being restored,
# so a login that is still shut counts too.
_IN_STATE: dict[State, str] = {
    "cancelled": "NOT enabled",
    "suspended": "enabled AND suspended",
    "not_restored": """is_running AND (restoring_since IS NOT NULL OR grace_until > ? AND login IN (
        SELECT login FROM radius_logins WHERE tenant_id = $1 AND (shut_at IS NOT NULL OR expiration < ?)
        UNION ALL
        SELECT login FROM login_findings WHERE tenant_id = $1 AND kind IN ('paid_but_refused', 'no_password')))""",
    "ending": f"is_running AND paid_until > ? AND paid_until <= ? + interval '{_WEEK.days * 24} hours'",
    "active": "is_running AND paid_until > ?",
    "grace": "is_running AND paid_until <= ? AND grace_until > ?",
    "expired": "is_running AND (grace_until IS NULL OR grace_until <= ?)",
}
_STATE = f"CASE {' '.join(f'WHEN {sql} THEN {state!r}' for state, sql in _IN_STATE.items())} END"

_EXPORTED = (
    *("account_number", "name", "phone", "email", "login", "plan", "price", "currency", "status", "state"),
    *("paid_until", "due", "balance", "tags", "subscription", "customer", "metadata"),
)


class Filters(Form):
    state: State | None = Field(
        None, description="`ending` (within 7 days) is a part of `active`. Unset: all that are not cancelled."
    )
    plan: Id | None = None
    tag: Tag | None = None


class Selection(Filters):
    subscriptions: list[Id] | None = Field(None, min_length=1, max_length=10_000, description="Only these, by id.")


class SubscriberView(View):
    """A subscription, with its customer and its plan."""

    id: str = Field(description="The subscription's.")
    customer: str = Field(validation_alias="customer_id")
    account_number: str
    name: str
    phone: str | None
    email: str | None
    metadata: dict[str, Any] = Field(description="The customer's.")
    login: str | None
    plan: str = Field(validation_alias="plan_id")
    plan_name: str
    price_minor: int
    currency: str
    due_minor: int = Field(description="What renews it, after the customer's credit.")
    status: Status
    state: State = Field(description="The narrowest that it is in.")
    paid_until: datetime | None
    tags: list[str]
    created_at: datetime


class Counts(View):
    """Each group counts those who pass the other two filters, so a number is what choosing it would list."""

    selected: int
    everyone: int = Field(description="In any state but `cancelled`.")
    states: dict[State, int]
    plans: dict[str, int] = Field(description="By the plan's id.")
    tags: dict[str, int]


def _at(sql: str, now: datetime) -> str:
    """`page` has no place for a value in its table, so the time is written out."""
    return sql.replace("?", f"timestamptz '{now.isoformat()}'")


def _in(state: State | None, now: datetime) -> str:
    return f"({_at(_IN_STATE[state], now)})" if state else "enabled"


async def find(
    db: Sql, tenant_id: str, filters: Filters, paging: Paging, now: datetime, *, by_end: bool = False
) -> Page[SubscriberView]:
    """Newest first or, `by_end`, those who are served and end soonest, and then those who ended last."""
    if filters.plan:
        await plans.get(db, tenant_id, filters.plan)
    ids = filters.subscriptions if isinstance(filters, Selection) else None
    where = {
        _in(filters.state, now): not ids or filters.state is not None or None,
        "plan_id = ?": filters.plan,
        "tags @> jsonb_build_array(?::text)": filters.tag,
        "id = ANY (?)": ids,
    }
    table = f"(SELECT *, {_at(_STATE, now)} AS state FROM {_SUBSCRIBERS}) AS subscribers"
    conditions = {each if "?" in each else f"{each} = ?": value for each, value in where.items()}
    return await page(
        db, SubscriberView.model_validate, table, tenant_id, paging, conditions, sort="urgency" if by_end else "id"
    )


async def count(db: Sql, tenant_id: str, filters: Filters, now: datetime) -> Counts:
    if filters.plan:
        await plans.get(db, tenant_id, filters.plan)
    state, plan = _in(filters.state, now), "($2::text IS NULL OR plan_id = $2)"
    tag = "($3::text IS NULL OR tags @> jsonb_build_array($3::text))"
    states = ", ".join(f"'{each}', count(*) FILTER (WHERE {_in(each, now)})" for each in get_args(State))
    (row,) = await db.fetch(
        f"""WITH subscribers AS (SELECT *, enabled AND NOT suspended AS is_running
                                 FROM subscriptions WHERE tenant_id = $1)
            SELECT count(*) FILTER (WHERE {state}) AS selected, count(*) FILTER (WHERE enabled) AS everyone,
                json_build_object({states}) AS states,
                (SELECT coalesce(json_object_agg(plan_id, people ORDER BY plan_id), '{{}}') FROM (
                    SELECT plan_id, count(*) AS people FROM subscribers WHERE {state} AND {tag}
                    GROUP BY 1) AS each) AS plans,
                (SELECT coalesce(json_object_agg(tag, people ORDER BY tag), '{{}}') FROM (
                    SELECT tag, count(*) AS people FROM subscribers, jsonb_array_elements_text(tags) AS tag
                    WHERE {state} AND {plan} GROUP BY 1) AS each) AS tags
            FROM subscribers WHERE {plan} AND {tag}""",
        *(tenant_id, filters.plan, filters.tag),
    )
    return Counts(**row)


async def export(db: Sql, tenant_id: str, filters: Filters, period: Paging, now: datetime) -> Output:
    """A wrong filter is refused here, before the first byte."""
    period = replace(period, limit=_PAGE_ROWS)
    first = await find(db, tenant_id, filters, period, now)

    async def pages() -> AsyncIterator[Rows]:
        current = first
        while True:
            credit = await _credit_of(db, tenant_id, current.data)
            yield [_cells(each, credit.get((each.customer, each.currency), 0)) for each in current.data]
            if not current.next_cursor:
                return
            current = await find(db, tenant_id, filters, replace(period, cursor=current.next_cursor), now)

    return Output("subscribers", _EXPORTED, pages())


async def _credit_of(db: Sql, tenant_id: str, subscribers: Sequence[SubscriberView]) -> dict[tuple[str, str], int]:
    rows: Sequence[Row] = await db.fetch(
        "SELECT id, currency, balance_minor FROM unnest($2::text[]) AS id, credit_of($1, id)",
        *(tenant_id, list({each.customer for each in subscribers})),
    )
    return {(row["id"], row["currency"]): row["balance_minor"] for row in rows}


def _cells(it: SubscriberView, credit_minor: int) -> list[Cell]:
    sums = {"price": it.price_minor, "due": it.due_minor, "balance": credit_minor}
    values: dict[str, Any] = it.model_dump() | {name: Money(minor, it.currency).major for name, minor in sums.items()}
    values |= {"plan": it.plan_name, "tags": ", ".join(it.tags), "subscription": it.id}
    values["metadata"] = json.dumps(it.metadata, ensure_ascii=False) if it.metadata else None
    return [values[column] for column in _EXPORTED]
