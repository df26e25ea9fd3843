"""A withdrawal from Kopo Kopo. It is any sum that the merchant chose, so it names no payment and no fee."""

from risiti.rails import safaricom
from risiti.rails.kopokopo.api import Api
from risiti.rails.notice import Notice
from risiti.rails.own_money import Settlement
from risiti.rails.wire import Field


def read(api: Api, kind: str, body: bytes, resource: Field) -> Notice:
    """One to an M-Pesa phone, which Kopo Kopo calls a wallet, has left it just as one to a bank has."""
    currency, status = resource["currency"].id(), resource["status"].id()
    amount, disbursements = resource["amount"].money(currency), resource["disbursements"].each()
    parts = tuple(each["amount"].money(currency).minor for each in disbursements)
    settlement = Settlement(
        key=f"kopokopo-settlement:{resource['id'].id()}",
        amount=amount,
        occurred_at=resource["origination_time"].required_time(safaricom.NAIROBI),
        state="sent" if status == "Transferred" else "failed" if status == "Failed" else "pending",
        number=next(filter(None, (each["transaction_reference"].text() for each in disbursements)), None),
        bank_account=resource["destination"]["resource"]["account_number"].text(),
        parts_minor=parts if len(parts) > 1 and sum(parts) == amount.minor else (),
    )
    return Notice(kind, body, settlement)
