from typing import Literal

from pydantic import BaseModel, Field


class Plan(BaseModel, extra="forbid", validate_assignment=True):
    """How a simulator behaves from now on."""

    payer: Literal["pays", "declines", "waits"] = "pays"
    payer_seconds: float = Field(0, ge=0, le=3600)
    decline_code: str | None = None
    payer_bears_fee: bool = False

    payout: Literal["pays", "fails", "waits", "otp"] = "pays"
    """`otp` waits for the one-time password 123456, at providers that have that step."""
    payout_code: str | None = None

    request: Literal["answer", "hang", "cut", "deny", "outage"] = "answer"
    """`hang` and `cut` do what a call that moves money asks, and lose the reply. `deny` does it too, and answers 400.
    `outage` refuses every call."""

    reply_seconds: float = Field(0, ge=0, le=3600)
    """Holds the reply to a call that moves money, so that its callback can overtake it."""

    copies: int = Field(1, ge=1, le=100)
    delay_seconds: float = Field(0, ge=0, le=3600)
    reorder: bool = False
    drop: float = Field(0, ge=0, le=1)
    """The share of callbacks that are never sent."""
