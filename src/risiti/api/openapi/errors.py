"""The problem documents that `api/problems.py` writes."""

from typing import get_args

from pydantic import BaseModel, Field

from risiti.api.openapi.schemas import Schema, Schemas, ref, without_null
from risiti.books.views import TryView
from risiti.errors import ApiCode

RESPONSE = {
    "description": "A refusal, or a failure. Its `type` says which.",
    "headers": {
        "Retry-After": {
            "description": "Sent if waiting can help: the seconds after which to send the same request again.",
            "schema": {"type": "integer"},
        }
    },
    "content": {"application/problem+json": {"schema": ref("Problem")}},
}


class ProblemError(BaseModel):
    """A wrong field of the request, or a wrong line of its file."""

    detail: str
    field: str | None = Field(None, description="A nested one is named with dots: `credentials.passkey`.")
    pointer: str | None = Field(None, description="The same field, as a JSON Pointer.")
    line: int | None = None


class Problem(BaseModel):
    """An error, as in RFC 9457. A field that holds an id names the resource that is in the way."""

    type: str = Field(description="Switch on this.")
    title: str
    status: int
    detail: str = Field(description="What to do differently, in words for a developer.")
    errors: list[ProblemError] | None = Field(None, description="On a 422.")
    tries: list[TryView] | None = Field(None, description="Why none of a payment's `connections` could take it.")
    bill: str | None = None
    connection: str | None = Field(None, description="With `code-not-known`: the one to reconcile.")
    customer: str | None = None
    order: str | None = None
    payment: str | None = None
    payout: str | None = None
    receipt: str | None = None
    settlement: str | None = None
    subscription: str | None = None
    trial: str | None = None
    amount_minor: int | None = Field(None, description="With `confirmation-needed`: the sum that would move.")
    currency: str | None = None
    credit_minor: int | None = Field(None, description="With `too-little-credit`: what there is.")
    refundable_minor: int | None = Field(None, description="With `refund-exceeds-receipt`: what is left.")
    reversible_minor: int | None = Field(None, description="With `reversal-exceeds-receipt`: what is left.")
    waiting: int | None = Field(None, description="How many logins wait to be cut off.")
    line: int | None = Field(None, description="The line at which a file could not be read.")
    headings: list[str] | None = Field(None, description="With `no-headings`: those that the file has.")


def describe(schemas: Schemas) -> None:
    codes = get_args(ApiCode)
    schemas["ProblemType"] = {
        "type": "string",
        "enum": [f"urn:risiti:{code}" for code in codes],
        "x-enum-varnames": [code.upper().replace("-", "_") for code in codes],
    }
    for name in ("Problem", "ProblemError"):  # A field that does not apply is left out, and is never null.
        fields: Schema = schemas[name]["properties"]
        fields.update({field: without_null(schema) for field, schema in fields.items()})
    kind = schemas["Problem"]["properties"]["type"]
    schemas["Problem"]["properties"]["type"] = ref("ProblemType") | {"description": kind["description"]}
