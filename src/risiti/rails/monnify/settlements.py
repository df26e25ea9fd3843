"""Monnify tells of a settlement by webhook. No call lists them, but a payment can be asked which one paid for it."""

from collections.abc import AsyncIterator, Iterable, Sequence

from risiti.rails.listing import Turn
from risiti.rails.monnify.api import NAIRA, Api, body_of, payment_key, time_of
from risiti.rails.monnify.listing import pages
from risiti.rails.monnify.payments import gap
from risiti.rails.monnify.results import not_found
from risiti.rails.notice import Notice
from risiti.rails.own_money import Covered, Settlement
from risiti.rails.unreadable import kept_if_unreadable
from risiti.rails.wire import Field

_MEMBERS = "/api/v1/transactions/find-by-settlement-reference"
_PAGE_ROWS = 100


def read(api: Api, kind: str, body: bytes, event: Field) -> Notice:
    rows, count = event["transactions"].each(), event["transactionsCount"]
    # A part of the list would make the rest look unpaid. With none, the next pull asks for all of it.
    covers = _covered(rows) if rows and (not count or count.decimal() == len(rows)) else None
    return Notice(kind, body, _settlement(api, event, event["amount"], event["settlementTime"], covers))


async def covering(api: Api, numbers: Sequence[str], turn: Turn) -> AsyncIterator[list[Notice]]:
    """The settlements that paid for these payments, which come oldest first.

    Most of them are not settled yet, so each "no" doubles the step. To stop at the first "no" would let one slow card
    payment hide every settlement after it. The last is always asked about.
    """
    found: set[str | None] = set()
    place, step = 0, 1
    while place < len(numbers):
        if numbers[place] in found:
            place += 1
        elif detail := await _detail(api, numbers[place], turn):
            page: list[Notice] = []
            with kept_if_unreadable(detail, page):
                asked: dict[str, int | str] = {"reference": detail["settlementReference"].id(), "size": _PAGE_ROWS}
                rows = [row async for listed in pages(api, turn, _MEMBERS, "page", asked) for row in listed]
                found.update(row["transactionReference"].text() for row in rows)
                covers = _covered(rows) or None
                settlement = _settlement(api, detail, detail["settlementAmount"], detail["settledDate"], covers)
                page.append(Notice("settlement_detail", detail.raw(), settlement))
            yield page
            place, step = place + 1, 1
        else:
            place, step = max(min(place + step, len(numbers) - 1), place + 1), step * 2


async def _detail(api: Api, number: str, turn: Turn) -> Field:
    """Absent if the payment is not settled. With split settlement, each sub-account has one of its own."""
    await turn()
    response = await api.get("/api/v1/settlement-detail", {"transactionReference": number})
    if not_found(response) or (response.status == 404 and response.json["requestSuccessful"].value is False):
        return Field(None)
    paid = body_of(response)["beneficiaries"].each()
    ours = (each for each in paid if "SUB" not in (each["beneficiaryType"].text() or "").upper())
    details = (each["settlementInformation"] for each in ours)
    return next((each for each in details if each["settlementReference"]), Field(None))


def _settlement(api: Api, about: Field, amount: Field, time: Field, covers: tuple[Covered, ...] | None) -> Settlement:
    reference, account = about["settlementReference"].id(), about["destinationAccountNumber"].text()
    if (occurred_at := time_of(time)) is None:
        raise ValueError(f"{time.name} is missing or malformed")
    to_wallet = account is not None and account == api.credentials.wallet_account_number
    return Settlement(
        key=f"monnify-settlement:{reference}",
        amount=amount.money(NAIRA),
        occurred_at=occurred_at,
        destination="wallet" if to_wallet else "bank",
        number=reference,
        bank_account=None if to_wallet else account,
        covers=covers,
    )


def _covered(rows: Iterable[Field]) -> tuple[Covered, ...]:
    covered = {}
    for row in rows:
        number, amount_minor = row["transactionReference"].id(), row["amountPaid"].money(NAIRA).minor
        fee_minor = gap(row["amountPaid"], row["settlementAmount"], NAIRA)
        net_minor = amount_minor - fee_minor if fee_minor else None
        covered[number] = Covered((payment_key(number),), number, amount_minor, net_minor, time_of(row["paidOn"]))
    return tuple(covered.values())
