"""The bank accounts that a provider keeps for a merchant's customers."""

from dataclasses import dataclass
from typing import Any

REFUSED_IDENTITY = "00000000000"
"""A BVN or a NIN that every simulator refuses, quoting it."""


@dataclass(slots=True, kw_only=True)
class VirtualAccount:
    id: str
    account: str
    """The merchant's."""
    number: str
    reference: str
    """What the merchant's calls know it by."""
    request: dict[str, Any]
    is_open: bool = True


class VirtualAccounts(list[VirtualAccount]):
    def of(self, account: str) -> list[VirtualAccount]:
        return [each for each in self if each.account == account]

    def open(self, account: str, reference: str, request: dict[str, Any]) -> VirtualAccount:
        serial = len(self) + 1
        self.append(
            VirtualAccount(
                id=str(serial), account=account, number=f"77{serial:08}", reference=reference, request=request
            )
        )
        return self[-1]

    def reference_of(self, account: str, number: str) -> str:
        """Anything that is not the number of one is taken for the reference of an account that was made by hand."""
        return next((each.reference for each in self.of(account) if each.number == number), number)
