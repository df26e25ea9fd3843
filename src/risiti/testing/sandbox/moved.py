from dataclasses import dataclass
from datetime import datetime
from typing import Literal


@dataclass(slots=True, kw_only=True)
class Moved:
    """Money that really moved."""

    account: str
    number: str
    direction: Literal["in", "out"] = "in"
    amount_minor: int
    fee_minor: int = 0
    currency: str
    reference: str = ""
    payer: str = ""
    reverses: str | None = None
    """The number of the movement that this one undoes, in whole or in part."""
    at: datetime
    unreported_fee_minor: int = 0
    """The provider takes it, and nothing that it sends shows it."""
    in_wallet: bool = False
    """It entered or left the balance that payouts are paid from, so no settlement counts it."""
    settlement: str | None = None
    """The id of the one that counted it."""

    @property
    def all_fees_minor(self) -> int:
        return self.fee_minor + self.unreported_fee_minor

    @property
    def net_minor(self) -> int:
        """What it added to the account's balance."""
        return (self.amount_minor if self.direction == "in" else -self.amount_minor) - self.all_fees_minor

    @property
    def is_payment(self) -> bool:
        return self.direction == "in" and not self.reverses

    @property
    def is_unsettled(self) -> bool:
        return not self.in_wallet and self.settlement is None
