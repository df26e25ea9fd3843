"""A deposit, a payout or a refund, as a callback and a status call both describe it."""

from contextlib import suppress
from dataclasses import replace
from datetime import UTC
from uuid import UUID

from risiti.common import phones
from risiti.rails.notice import Concern, Failure, Hint, Movement, Notice, Pending
from risiti.rails.pawapay import failures
from risiti.rails.pawapay.operators import OPERATORS, Operation
from risiti.rails.wire import Field

ISSUER = "pawapay"
REFUND_OF = "refundOf"
"""In a refund's metadata, the id of its deposit. pawaPay's own record of a refund does not name it."""

# A refund comes first, in case pawaPay starts to name its deposit.
_OPERATIONS: tuple[Operation, ...] = ("refund", "payout", "deposit")


def key(id: str) -> str:
    return f"{ISSUER}:{uuid_in(id)}"


def uuid_in(text: str) -> str:
    """An id goes into a URL, so nothing else may pass for one."""
    try:
        return str(UUID(text))
    except ValueError:
        raise ValueError("is not a pawaPay transaction id, which is a UUID") from None


def hint(body: bytes) -> Notice:
    """Whatever a callback says, it only names what to ask about."""
    record = Field.parse(body)
    for operation in _OPERATIONS:
        if named := record[f"{operation}Id"]:
            id = _id(named)
            has_ended = record["status"].text() in ("COMPLETED", "FAILED")
            return Notice(operation, body, Hint(f"{operation}:{id}") if has_ended else None, id)
    if record["statementId"]:  # It holds a link that opens the statement without a token.
        return Notice("statement", body)
    raise ValueError("it names no deposit, payout or refund")


def read(operation: Operation, record: Field, deposit_id: str | None = None) -> Notice:
    """`deposit_id` is that of a refund's deposit, if the caller knows it."""
    id, status = _id(record[f"{operation}Id"]), record["status"].id()
    says: Movement | Concern | Failure | Pending
    if status == "FAILED":
        says = failures.of_result(*failures.reason_in(record))
    elif status != "COMPLETED":
        # pawaPay brings each one to an end, if hours later, and there is no listing to find it by once polling stops.
        says = Pending(in_flight=operation == "deposit")
    elif operation == "refund":
        says = _refund(_money(operation, id, record), deposit_id or record["metadata"][REFUND_OF].text())
    else:
        says = _money(operation, id, record)
    return Notice(f"{operation}_status", record.raw(), says, id)


def _id(field: Field) -> str:
    with suppress(ValueError):
        return uuid_in(field.id())
    raise ValueError(f"{field.name} is missing or malformed")


def _money(operation: Operation, id: str, record: Field) -> Movement:
    wallet = (record["payer"] or record["recipient"])["accountDetails"]
    number, phone = record["providerTransactionId"].text(), phones.international(f"+{wallet['phoneNumber'].text()}")
    money = Movement(
        leg="in" if operation == "deposit" else "out",
        # Our id comes first, so that two deposits stay two even if an operator gives both the same code.
        keys=(key(id),),
        amount=record["amount"].money(record["currency"].id()),
        number=number or id,
        occurred_at=record["created"].time(UTC),
        payer_phone=phone,
        payer_key=phones.payer_key(phone),
    )
    operator = OPERATORS.get(wallet["provider"].text() or "")
    if number and operator:
        network = operator.network
        with suppress(ValueError):  # The sandbox gives labels and UUIDs, which are no network's codes.
            code = network.read_code(number)
            return replace(money, keys=(*money.keys, network.key(code)), number=code, network=network.name)
    return money


def _refund(money: Movement, deposit_id: str | None) -> Movement | Concern:
    if deposit_id:
        return replace(money, leg="reversal", reverses=(key(deposit_id),), stands_alone=True)
    summary = (
        f"pawaPay refunded {money.amount} to {money.payer_phone or 'a payer'} ({money.number}), and does not say for "
        "which payment. Find it in pawaPay's dashboard, and record the reversal on its receipt."
    )
    own = money.keys[0]
    return Concern(own, summary, money.amount, occurred_at=money.occurred_at, debit_key=own)
