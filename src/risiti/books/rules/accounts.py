"""The chart of accounts. An entry moves money from the account that it debits to the one that it credits."""

SUSPENSE = "suspense"  # Money whose owner we do not know.
OTHERS = "others"  # Money that belongs to another system on a shared connection.
SALES = "sales"  # Money for a payment that names no order and no customer.
FEES = "fees"  # Debited with what providers charge, credited with what payers added to cover it.
OPENING = "opening"  # Balances brought over from an earlier system. A unique index allows each customer one.
PAYOUTS = "payouts"  # What we have sent out.
RESERVED = "reserved"  # Set aside for payouts and refunds that have not ended.
RETURNS = "returns"  # Reversals pass through it. What stays is gone, with no receipt of ours to take it from.
UNOWNED = (SUSPENSE, OTHERS)


def provider(connection_id: str | None) -> str:
    return f"provider:{connection_id}" if connection_id else "cash"


def customer(id: str) -> str:
    return f"customer:{id}"


def order(id: str) -> str:
    return f"order:{id}"


def holds_money(account: str) -> bool:
    """Whether a receipt's money can rest here, as opposed to coming from or leaving through it."""
    return account in (*UNOWNED, SALES) or account.startswith(("customer:", "order:"))
