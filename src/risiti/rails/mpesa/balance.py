"""Account Balance: what one shortcode holds, over all its accounts."""

from collections import Counter

from risiti.rails import safaricom
from risiti.rails.mpesa import codes, initiator
from risiti.rails.mpesa.daraja import Daraja
from risiti.rails.mpesa.initiator import Result
from risiti.rails.mpesa.stk import TIME
from risiti.rails.notice import Notice
from risiti.rails.own_money import Balance
from risiti.rails.wire import Field

TOPIC = "balance"

_COLLECTING = ("utility", "merchant")  # These take payments, and pay phones and refunds.
_WORKING = ("working", "mmf")  # This pays other businesses.


async def ask(daraja: Daraja, shortcode: str, request_id: str) -> None:
    fields = {"CommandID": "AccountBalance", "PartyA": shortcode, "IdentifierType": "4", "Remarks": "Balance"}
    await initiator.request(daraja, "balance", "/mpesa/accountbalance/v1/query", fields, TOPIC, request_id)


def read(body: bytes) -> Notice:
    result = Result.of(body)
    says = _balance(result) if result.code == "0" else codes.meaning("balance", result.code, result.description)
    return Notice("balance_result", body, says, asked=True)


def _balance(result: Result) -> Balance:
    """From `Utility Account|KES|current|available|reserved|uncleared`, joined by `&`. Charges Paid is negative."""
    total_minor, available = 0, Counter[str]()
    for account in result.values["AccountBalance"].long_text().strip("& ").split("&"):
        name, currency, *figures = (part.strip() for part in account.split("|"))
        if currency != "KES" or len(figures) < 2:
            raise ValueError("an account's balance is not in the usual form")
        current, free = (Field(figure.replace(",", ""), "a balance").money("KES").minor for figure in figures[:2])
        total_minor += current
        available[name.lower().partition(" ")[0]] += free
    spendable_minor = sum(available[name] for name in (*_COLLECTING, *_WORKING))
    return Balance(
        currency="KES",
        spendable_minor=spendable_minor,
        rest_minor=total_minor - spendable_minor,
        for_phones_minor=sum(available[name] for name in _COLLECTING),
        at=result.values["BOCompletedTime"].time(safaricom.NAIROBI, TIME),
    )
