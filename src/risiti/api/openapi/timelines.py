"""The steps of a timeline, whose `data` is built in SQL by `features/reports/timeline.py`."""

from datetime import datetime

from pydantic import BaseModel, Field

from risiti.api.openapi import names
from risiti.api.openapi.events import SettledReceipt
from risiti.api.openapi.schemas import Schemas, constant, one_of, pascal, ref
from risiti.books.received import NoticeRoute, Outcome
from risiti.books.views import ReviewView
from risiti.outbox.event_types import EventType
from risiti.outbox.jobs import Attempt, Status


class NoticeStepData(BaseModel):
    kind: str
    route: NoticeRoute
    outcome: Outcome
    address: str | None
    actor: str | None
    connection: str | None


class EntryStepData(BaseModel):
    debit: str
    credit: str
    amount_minor: int
    currency: str
    memo: str


class ChangeStepData(BaseModel):
    subject: str
    before: str | None
    after: str
    note: str | None
    actor: str
    address: str | None
    decision: str | None = Field(description="How a review was resolved.")


class EventStepData(BaseModel):
    type: EventType
    data: SettledReceipt | ReviewView | None = Field(description="For `receipt.settled` and `review.opened`.")


class JobStepData(BaseModel):
    kind: str
    lane: str
    status: Status
    history: list[Attempt]
    event: EventType | None
    run_at: datetime
    message: str | None


DATA: dict[str, type[BaseModel]] = {
    "notice": NoticeStepData,
    "entry": EntryStepData,
    "change": ChangeStepData,
    "event": EventStepData,
    "job": JobStepData,
}


def describe(schemas: Schemas) -> None:
    step = schemas["TimelineStep"]
    steps = {kind: f"{pascal(kind)}Step" for kind in step["properties"]["kind"]["enum"]}
    for kind, name in steps.items():
        own = {"kind": constant(kind), "data": ref(DATA[kind].__name__)}
        names.add(schemas, name, step | {"properties": step["properties"] | own})
    schemas["TimelineStep"] = one_of("kind", steps)
