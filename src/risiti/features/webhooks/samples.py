"""Made-up events, for trying an endpoint. They are signed like real ones, sent once, and stored nowhere."""

from datetime import datetime, timedelta
from typing import Any

from pydantic import Field
from pydantic_core import to_json

from risiti.books.views import OrderView, PaymentView, PayoutView, ReceiptView, ReviewView
from risiti.common.clock import iso
from risiti.common.fields import Form, View
from risiti.common.ids import new_id
from risiti.engine import Engine
from risiti.errors import Forbidden, Invalid
from risiti.features.webhooks import delivery, signing
from risiti.infra.db import one
from risiti.infra.net.http import NoAnswer, NotSent
from risiti.tenants.tenants import Tenant

PING = "endpoint.test"  # No real event has this type, so no program can take it for a payment.

_MINOR = 100_000
_ORDER = {"id": "ord_sample", "reference": "SAMPLE", "paid_minor": 0, "from_credit_minor": 0, "receipts": []}
_PAID_ORDER = _ORDER | {"status": "paid", "paid_minor": _MINOR, "receipts": ["rct_sample"]}
_PAYMENT = {
    "id": "pay_sample",
    "connection": "con_sample",
    "order": "SAMPLE",
    "order_id": "ord_sample",
    "phone": "+254700000001",
    "channels": [],
    "tries": [],
    "outcome_unknown": False,
    "late": False,
}
_RECEIPT = {
    "id": "rct_sample",
    "number": "SAMPLE0001",
    "connection": "con_sample",
    "direction": "in",
    "leg": "in",
    "fee_minor": 0,
    "surcharge_minor": 0,
    "reversed_minor": 0,
    "others_minor": 0,
    "route": "webhook",
}
_PAYOUT = {
    "id": "pot_sample",
    "kind": "payout",
    "connection": "con_sample",
    "destination": {"phone": "+254700000001"},
    "provider_reference": "sample",
    "outcome_unknown": False,
    "needs_otp": False,
    "late": False,
}
_DECLINE = {"class": "decline", "code": "2001", "message": "The M-Pesa PIN was wrong.", "detail": None}
_REFUSAL = {"class": "decline", "code": "sample", "message": "The payout was refused.", "detail": None}
_REVIEW = {"id": "rev_sample", "kind": "unmatched", "status": "open", "summary": "A sample.", "receipt": "rct_sample"}
_SUBSCRIPTION: dict[str, Any] = {
    "id": "sub_sample",
    "customer": "cus_sample",
    "plan": "pln_sample",
    "next_plan": None,
    "next_plan_at": None,
    "login": "sample",
    "tags": [],
    "suspended": False,
    "enabled": True,
    "cut_off_at": None,
    "restoring_since": None,
    "version": 1,
}

# Each type's resource, and what sets it apart. Fields that nothing here fills in are null.
SAMPLES: dict[str, tuple[type[View] | None, dict[str, Any]]] = {
    "order.paid": (OrderView, _PAID_ORDER),
    "order.cancelled": (OrderView, _ORDER | {"status": "cancelled", "paid_at": None}),
    "order.reversed": (OrderView, _ORDER | {"status": "reversed"}),
    "order.reopened": (OrderView, _ORDER | {"status": "pending", "paid_at": None}),
    "order.paid_again": (OrderView, _PAID_ORDER),
    "payment.completed": (PaymentView, _PAYMENT | {"status": "completed"}),
    **{
        f"payment.{status}": (PaymentView, _PAYMENT | {"status": status, "completed_at": None} | more)
        for status, more in (
            ("failed", {"failure": _DECLINE}),
            ("cancelled", {}),
            ("abandoned", {}),
            ("held", {"held_because": "too_little"}),
        )
    },
    "receipt.recorded": (ReceiptView, _RECEIPT),
    "receipt.reversed": (ReceiptView, _RECEIPT | {"reversed_minor": _MINOR}),
    "payout.completed": (PayoutView, _PAYOUT | {"status": "completed", "receipt": "rct_sample"}),
    "payout.failed": (PayoutView, _PAYOUT | {"status": "failed", "completed_at": None, "failure": _REFUSAL}),
    "payout.reversed": (PayoutView, _PAYOUT | {"status": "reversed", "receipt": "rct_sample"}),
    "review.opened": (ReviewView, _REVIEW | {"resolved_at": None}),
    "subscription.extended": (None, _SUBSCRIPTION | {"status": "active"}),
    "subscription.expired": (None, _SUBSCRIPTION | {"status": "expired", "due_minor": _MINOR, "currency": "KES"}),
}


class NewSample(Form):
    type: str = Field("order.paid", json_schema_extra={"enum": [PING, *SAMPLES]})


class SampleDelivery(View):
    ok: bool
    note: str = Field(description="The endpoint's HTTP status, or why it gave none.")
    event: dict[str, Any]


def types_for(tenant: Tenant) -> list[str]:
    return [PING] if tenant.live else [PING, *SAMPLES]


async def send(engine: Engine, tenant: Tenant, endpoint_id: str, form: NewSample) -> SampleDelivery:
    endpoint = await one(engine.db, "endpoint", "endpoints", tenant.id, endpoint_id)
    if form.type in SAMPLES and tenant.live:
        raise Forbidden(f"A live tenant can send only {PING}: a live shop could act on any other sample.")
    if form.type not in (types := types_for(tenant)):
        raise Invalid("type", f"is not a type that has a sample. Choose from {', '.join(types)}.")
    id, now = new_id("evt_test"), engine.clock.now()
    event = {"id": id, "type": form.type, "timestamp": now, "test": True, "data": _data(form.type, now)}
    body = to_json(event)
    secret = engine.vault.unseal(endpoint["sealed"], endpoint_id)
    headers = signing.headers([secret], id, engine.clock.real_now(), body)
    try:
        reply = await engine.http.reaching(tenant.may_reach(engine.settings)).request(
            "POST", endpoint["url"], data=body, headers=headers | {"content-type": "application/json"}, keep_bytes=4096
        )
    except (NotSent, NoAnswer) as error:
        await delivery.observe(engine.db, tenant.id, endpoint_id, now, None)
        return SampleDelivery(ok=False, note=str(error), event=event)
    await delivery.observe(engine.db, tenant.id, endpoint_id, now, reply.status)
    return SampleDelivery(ok=reply.ok, note=f"HTTP {reply.status}", event=event)


def _data(type_: str, now: datetime) -> dict[str, Any]:
    """Passes through the real view, so that a sample cannot drift from the real shape."""
    if type_ == PING:
        return {}
    view, particular = SAMPLES[type_]
    if view is None:  # A subscription's view is a neighbour's, so a test compares the two.
        end = iso(now + timedelta(days=30) if particular["status"] == "active" else now)
        return particular | {"paid_until": end, "grace_until": end, "created_at": iso(now)}
    times = {name: now if name.endswith("_at") else None for name in view.model_fields}
    common = {"amount_minor": _MINOR, "currency": "KES", "metadata": {}, "version": 1}
    return view.model_validate(times | common | particular, by_name=True).model_dump(mode="json", by_alias=True)
