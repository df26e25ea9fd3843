"""Each event, with the shape of its `data`, and the request that delivers it."""

from datetime import datetime

from pydantic import BaseModel, Field

from risiti.api.openapi import names
from risiti.api.openapi.schemas import Schema, Schemas, constant, one_of, pascal, ref
from risiti.books.views import FailureView, OrderView, PaymentView, PayoutView, ReceiptView, ReviewView, SettlementView
from risiti.features.access.databases import RadiusDatabaseView
from risiti.features.access.mikrotik.routers import MikrotikRouterView
from risiti.features.access.routers import RouterView
from risiti.features.subscriptions.adjustments import AdjustmentView
from risiti.features.subscriptions.cutoffs import Cutoffs
from risiti.features.subscriptions.model import Status, SubscriptionView
from risiti.features.virtual_accounts.accounts import VirtualAccountView
from risiti.features.webhooks.samples import PING
from risiti.outbox.event_types import EVENT_TYPES


class DueSubscription(SubscriptionView):
    due_minor: int = Field(description="What must still be paid to renew it.")
    currency: str


class CorrectedSubscription(SubscriptionView):
    end_moved: bool


class SettledReceipt(BaseModel):
    receipt: str
    number: str | None
    amount_minor: int
    currency: str
    customer: str
    credit_minor: int = Field(description="The customer's credit afterwards.")
    periods: int = Field(description="How many it bought.")
    subscription: str | None
    status: Status | None = Field(description="The subscription's.")
    paid_until: datetime | None
    due_minor: int | None = Field(description="What is still needed for one period.")


class FailingConnection(BaseModel):
    id: str
    name: str
    failure: FailureView


class ChangedConnection(BaseModel):
    id: str
    name: str
    fields: str = Field(description="Their names, with commas between them.")
    by: str


class ChangedPayPage(BaseModel):
    connections: list[str]
    by: str


class ChangedSecondFactor(BaseModel):
    id: str = Field(description="The staff member's.")
    email: str
    by: str
    did: str = Field(description="In words, such as `turned off`.")


class NoData(BaseModel):
    pass


# By the event's type, or else by the part of it before the dot.
DATA: dict[str, type[BaseModel]] = {
    "order": OrderView,
    "payment": PaymentView,
    "payout": PayoutView,
    "receipt": ReceiptView,
    "receipt.settled": SettledReceipt,
    "settlement": SettlementView,
    "virtual_account": VirtualAccountView,
    "review": ReviewView,
    "adjustment": AdjustmentView,
    "subscription": SubscriptionView,
    "subscription.reminder": DueSubscription,
    "subscription.overdue": DueSubscription,
    "subscription.expired": DueSubscription,
    "subscription.due_changed": DueSubscription,
    "subscription.corrected": CorrectedSubscription,
    "cutoffs": Cutoffs,
    "connection": FailingConnection,
    "connection.changed": ChangedConnection,
    "pay_page": ChangedPayPage,
    "second_factor": ChangedSecondFactor,
    "router": RouterView,
    "mikrotik_router": MikrotikRouterView,
    "radius_database": RadiusDatabaseView,
    PING: NoData,
}
_WHEN = EVENT_TYPES | {PING: "You asked for a test of the endpoint. It is never stored or listed."}
_NAMES = {type_: f"{pascal(type_)}Event" for type_ in _WHEN}
_HEADERS = {
    "webhook-id": "The event's `id`.",
    "webhook-timestamp": "When this delivery was signed, in seconds since 1970.",
    "webhook-signature": "`v1,` and the signature in base64. For a day after a rotation, two, with a space between.",
}


def data_of(type_: str) -> type[BaseModel]:
    return DATA.get(type_) or DATA[type_.partition(".")[0]]


def describe(schemas: Schemas) -> None:
    for type_, when in _WHEN.items():
        fields = {
            "id": {"type": "string", "description": "The same in every delivery. Drop one that you have seen."},
            "type": constant(type_),
            "timestamp": {"type": "string", "format": "date-time"},
            "data": ref(names.public(data_of(type_).__name__)),
        }
        test = {"type": "boolean", "description": "Only in a sample that you asked for. Nothing in it is real."}
        event = {"type": "object", "description": when, "properties": fields | {"test": test}, "required": [*fields]}
        names.add(schemas, _NAMES[type_], event)
    schemas["Event"] = one_of("type", _NAMES)


def webhooks() -> Schema:
    return {type_: {"post": _delivery(type_, when)} for type_, when in _WHEN.items()}


def _delivery(type_: str, when: str) -> Schema:
    return {
        "operationId": f"on_{type_.replace('.', '_')}",
        "summary": type_,
        "description": when,
        "parameters": [
            {"name": name, "in": "header", "required": True, "description": meaning, "schema": {"type": "string"}}
            for name, meaning in _HEADERS.items()
        ],
        "requestBody": {"required": True, "content": {"application/json": {"schema": ref(_NAMES[type_])}}},
        "responses": {
            "2XX": {"description": "Received. After any answer but this or 410, it is sent again later."},
            "410": {"description": "Disables the endpoint."},
        },
    }
