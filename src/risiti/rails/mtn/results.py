"""A status call's reply and a callback have one shape. Only the reply is believed, since anyone can write the other."""

import re
from collections.abc import Iterable
from contextlib import suppress

from risiti.common import phones
from risiti.rails.keys import id_from
from risiti.rails.mtn.api import OPERATIONS, PAYMENT, REFUND, TRANSFER, Operation
from risiti.rails.mtn.reasons import failure_of
from risiti.rails.networks import Network
from risiti.rails.notice import Hint, Movement, News, Notice, Paid, Pending
from risiti.rails.sending import Original
from risiti.rails.wire import Field

_ISSUER = "mtn"
_UUID = re.compile(r"[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}", re.IGNORECASE)


def is_reference(text: str) -> bool:
    return bool(_UUID.fullmatch(text))


def reference_key(reference: str) -> str:
    return f"{_ISSUER}:{reference.lower()}"


def reference_in(keys: Iterable[str]) -> str | None:
    """The id of the request that collected a receipt, which is what a refund must name."""
    return id_from(_ISSUER, keys)


def read_callback(topic: str, body: bytes) -> Notice:
    result = Field.parse(body)
    reference = result["externalId"].id().lower()
    if not is_reference(reference):
        raise ValueError("externalId is no reference that MTN can be asked about")
    operation = OPERATIONS.get(topic) or (PAYMENT if result["payer"] else TRANSFER)
    return Notice(f"{operation.name}_callback", body, Hint(f"{operation.name} {reference}"), reference)


def hinted(handle: str) -> tuple[Operation, str]:
    name, reference = handle.split()
    return OPERATIONS[name], reference


def read_status(
    operation: Operation, reference: str, body: bytes, network: Network | None, original: Original | None = None
) -> Notice:
    result = Field.parse(body)
    says: News
    # A failure can carry a transaction id too, so the status alone says whether money moved.
    match result["status"].id().upper():
        case "SUCCESSFUL":
            says = _money(operation, reference, result, network, original)
        case "FAILED":
            says = failure_of(result["reason"], is_payout=operation.is_payout)
        case _:
            says = Pending()
    return Notice(f"{operation.name}_status", body, says, reference)


def _money(
    operation: Operation, reference: str, result: Field, network: Network | None, original: Original | None
) -> Movement | Paid:
    number = result["financialTransactionId"].text()
    keys = (*_code_keys(network, number), reference_key(reference))
    if operation is REFUND and original is None:  # The result does not say what it returns, and our payout does.
        return Paid(keys=keys, number=number, network=network.name if network else None)
    party = result["payee" if operation.is_payout else "payer"]
    msisdn = party["partyId"].text() if party["partyIdType"].text() == "MSISDN" else None
    phone = f"+{msisdn}" if msisdn and msisdn.isdecimal() else None
    return Movement(
        leg="reversal" if original else "out" if operation.is_payout else "in",
        keys=keys,
        amount=result["amount"].money(result["currency"].id()),
        number=number,
        network=network.name if network else None,
        payer_phone=phone,
        payer_key=phones.payer_key(phone),
        reverses=original.keys if original else (),
    )


def _code_keys(network: Network | None, number: str | None) -> tuple[str, ...]:
    with suppress(ValueError):
        if network and number:
            return (network.key(network.read_code(number)),)
    return ()
