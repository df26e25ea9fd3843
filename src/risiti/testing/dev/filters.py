"""Which events a test means. A filter that no event could match is refused, or a test that expects none would pass."""

import json
from contextlib import suppress
from typing import Any

from pydantic import BaseModel, TypeAdapter, ValidationError

from risiti.api.openapi.events import DATA, data_of
from risiti.books.views import OrderView, PaymentView, PayoutView
from risiti.common.fields import models_in, not_among, problem_of
from risiti.common.ids import prefix_of
from risiti.errors import Invalid, NotFound
from risiti.features.customers import customers
from risiti.features.orders import orders
from risiti.infra.db import Sql

Where = dict[str, Any]

_WITH_OWN_REFERENCE: dict[type[BaseModel], tuple[str, str]] = {
    OrderView: ("orders", "Use id=, or give the order's reference."),
    PaymentView: ("payments", "A payment's reference is its own. Use order=."),
    PayoutView: ("payouts", "A payout's reference is its own. For a refund, use refund_of= with the receipt's id."),
}


def matches(wanted: Any, found: Any) -> bool:
    """An object matches one that has its fields, and perhaps more. An empty one matches only an empty one."""
    if wanted and isinstance(wanted, dict) and isinstance(found, dict):
        return all(name in found and matches(value, found[name]) for name, value in wanted.items())
    return bool(wanted == found)


def check(type_: str | None, where: Where) -> None:
    """With no type, it must fit some event. If it fits none, the one that has most of its fields says why."""
    shapes = [data_of(type_)] if type_ else sorted(DATA.values(), key=lambda each: len(where.keys() - _fields(each)))
    if (misfit := _misfit(shapes[0], where)) and all(_misfit(shape, where) for shape in shapes[1:]):
        raise Invalid(f"where.{misfit[0]}", misfit[1])


def _fields(shape: type[BaseModel]) -> dict[str, Any]:
    return {field.serialization_alias or name: field.annotation for name, field in shape.model_fields.items()}


def _misfit(shape: type[BaseModel], where: Where) -> tuple[str, str] | None:
    fields = _fields(shape)
    for name, value in where.items():
        if name not in fields:
            return name, not_among(name, fields, "a field of these events")
        nested = models_in(fields[name]) if isinstance(value, dict) else []
        if nested and (inner := _misfit(nested[0], value)):
            return f"{name}.{inner[0]}", inner[1]
        try:
            TypeAdapter(fields[name]).validate_json(json.dumps(value), strict=True)
        except ValidationError as error:
            # A nested object may leave fields out.
            if wrong := [each for each in error.errors() if not (nested and each["type"] == "missing")]:
                return ".".join(map(str, [name, *wrong[0]["loc"]])), problem_of(wrong[0])
    return None


async def as_events_name_them(db: Sql, tenant_id: str, where: Where) -> Where:
    """As in the API, `order` may be an id and `customer` an account number."""
    named = dict(where)
    if isinstance(order := where.get("order"), str) and order.isprintable():
        named["order"] = await orders.reference_of(db, tenant_id, order)
    if isinstance(customer := where.get("customer"), str) and customer.isprintable():
        with suppress(NotFound):  # The shop may be about to create them.
            named["customer"] = (await customers.identify(db, tenant_id, customer)).id
    return named


async def check_names(db: Sql, tenant_id: str, type_: str | None, where: Where) -> None:
    """For a filter that has matched nothing, perhaps since it gives an order's name in the wrong field."""
    if isinstance(id := where.get("id"), str) and prefix_of(id) is None:
        raise Invalid("where.id", "is not an id. Use reference= for an order's event, and order= for a payment's.")
    reference = where.get("reference")
    if not (type_ and data_of(type_) in _WITH_OWN_REFERENCE and isinstance(reference, str) and reference.isprintable()):
        return
    table, remedy = _WITH_OWN_REFERENCE[data_of(type_)]
    query = f"SELECT true FROM {table} WHERE tenant_id = $1 AND reference = $2"
    if await orders.id_of(db, tenant_id, reference) and not await db.fetchval(query, tenant_id, reference):
        raise Invalid("where.reference", f"names an order, and none of the {table} has it as its reference. {remedy}")
