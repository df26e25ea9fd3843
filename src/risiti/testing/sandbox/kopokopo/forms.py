"""The requests that Kopo Kopo takes. It answers any other with 400."""

from datetime import timedelta
from typing import Annotated, Any, Literal, Self, TypeVar

from aiohttp import web
from pydantic import AwareDatetime, BaseModel, Field, ValidationError, model_validator

from risiti.testing.sandbox.kopokopo.documents import error

_LONGEST_WINDOW = timedelta(days=31)
_IN_DARAJA_STYLE = ("buygoods_transaction_received", "b2b_transaction_received")

_Url = Annotated[str, Field(pattern=r"^https?://[^\s/]\S*$")]
_Till = Annotated[str, Field(pattern=r"^K?[0-9]{4,10}$")]
_Form = TypeVar("_Form", bound=BaseModel)


class Links(BaseModel):
    callback_url: _Url


class _Subscriber(BaseModel):
    phone_number: str = Field(pattern=r"^\+254[17][0-9]{8}$")


class _Amount(BaseModel):
    currency: Literal["KES"]
    value: int = Field(gt=0)
    """Clients also write 100 as 100.0 or "100"."""


class Push(BaseModel, coerce_numbers_to_str=True):
    payment_channel: Literal["M-PESA STK Push", "M-PESA", "MPESA"]
    """The docs give the first, and the SDKs' examples the others."""
    till_number: _Till
    subscriber: _Subscriber
    amount: _Amount
    metadata: dict[str, Any] | None = Field(None, max_length=5)
    links: Links = Field(alias="_links")


class _Scoped(BaseModel, coerce_numbers_to_str=True):
    scope: Literal["till", "company"]
    scope_reference: _Till | Literal[""] | None = None

    @property
    def till(self) -> str | None:
        return self.scope_reference if self.scope == "till" else None

    @model_validator(mode="after")
    def _names_its_till(self) -> Self:
        if self.scope == "till" and not self.till:
            raise ValueError("Scope reference can't be blank")
        return self


class Subscription(_Scoped):
    event_type: Literal[
        "buygoods_transaction_received",
        "buygoods_transaction_reversed",
        "b2b_transaction_received",
        "card_transaction_received",
        "card_transaction_voided",
        "card_transaction_reversed",
        "settlement_transfer_completed",
        "customer_created",
    ]
    url: _Url
    enable_daraja_payload: bool = False

    @model_validator(mode="after")
    def _has_that_style(self) -> Self:
        if self.enable_daraja_payload and self.event_type not in _IN_DARAJA_STYLE:
            raise ValueError("This event type has no Daraja payload")
        return self


class Poll(_Scoped):
    from_time: AwareDatetime
    to_time: AwareDatetime
    links: Links = Field(alias="_links")

    @model_validator(mode="after")
    def _is_a_window(self) -> Self:
        if not timedelta(0) < self.to_time - self.from_time <= _LONGEST_WINDOW:
            raise ValueError("The time range is invalid")
        return self


async def read(request: web.Request, form: type[_Form]) -> _Form:
    try:
        return form.model_validate_json(await request.read())
    except ValidationError as refusal:
        first = refusal.errors()[0]
        field = " ".join(map(str, first["loc"])).replace("_", " ").strip().capitalize()
        raise error(400, f"{field} is invalid" if field else first["msg"].removeprefix("Value error, ")) from None
