"""How Paystack shows a record. Each call has its own choice of fields, as in Paystack's OpenAPI file."""

from risiti.testing.sandbox.paystack.envelope import INTEGRATION, Row, only, without

_CARD = {"bin": "408408", "last4": "4081", "exp_month": "12", "exp_year": "2030", "card_type": "visa", "brand": "visa"}
_CUSTOMER = ("id", "first_name", "last_name", "email", "customer_code", "phone", "metadata", "risk_action")
_NO_AUTHORIZATION = dict.fromkeys((*_CARD, "authorization_code", "channel", "bank", "country_code", "signature"))
_NO_AUTHORIZATION |= {"reusable": False, "account_name": None}
_NO_RECEIVER = dict.fromkeys(("receiver_bank_account_number", "receiver_bank"))


def card(signature: str) -> Row:
    issuer = {"channel": "card", "bank": "TEST BANK", "country_code": "NG"}
    return _NO_AUTHORIZATION | _CARD | issuer | {"reusable": True, "signature": signature}


def bank_transfer(sender: str, number: str) -> Row:
    made = {"channel": "dedicated_nuban", "card_type": "transfer", "country_code": "NG"}
    return _NO_AUTHORIZATION | made | {"sender_name": sender, "receiver_bank_account_number": number}


def payer(customer: Row) -> Row:
    """A customer, inside another record."""
    return only(customer, *_CUSTOMER) | {"international_format_phone": None}


def transaction(row: Row) -> Row:
    """As it is verified, and as its event has it."""
    unused = ("message", "log", "fees_split", "order_id", "pos_transaction_data", "source", "fees_breakdown", "connect")
    return (
        row
        | dict.fromkeys((*unused, "receipt_number", "plan"))
        | {"ip_address": "203.0.113.10", "split": {}, "subaccount": {}, "plan_object": {}}
        | {"paidAt": row["paid_at"], "created_at": row["createdAt"], "transaction_date": row["createdAt"]}
    )


def fetched_transaction(row: Row) -> Row:
    shown = without(transaction(row), "transaction_date", "plan_object")
    return shown | {"authorization": _NO_RECEIVER | row["authorization"], "helpdesk_link": None, "plan": {}}


def listed_transaction(row: Row) -> Row:
    shown = without(transaction(row), "receipt_number", "fees_breakdown", "transaction_date", "plan_object")
    shown |= {"customer": only(row["customer"], *_CUSTOMER), "authorization": _NO_AUTHORIZATION | row["authorization"]}
    return shown | {"metadata": row["metadata"] or None, "plan": {}}


def refunded_transaction(row: Row) -> Row:
    """In the reply to a new refund, with most of its details left out."""
    kept = ("id", "domain", "reference", "amount", "paid_at", "paidAt", "channel", "currency", "split", "order_id")
    return only(transaction(row), *kept, "pos_transaction_data", "source", "fees_breakdown") | {
        "authorization": dict.fromkeys(("exp_month", "exp_year", "account_name")),
        "customer": {"international_format_phone": None},
        "plan": {},
        "subaccount": {"currency": None},
    }


def disputed_transaction(row: Row) -> Row:
    shown = without(transaction(row), "receipt_number", "requested_amount", "transaction_date", "plan_object")
    return shown | {"metadata": row["metadata"] or None, "plan": {}}


def fetched_dispute(row: Row) -> Row:
    charge = row["transaction"] | {"authorization": _NO_RECEIVER, "customer": {"international_format_phone": None}}
    return row | {"transaction": charge | {"requested_amount": charge["amount"]}}


def fetched_recipient(row: Row) -> Row:
    shown = without(row, "is_deleted") | {"details": without(row["details"], "authorization_code")}
    return shown | {
        "recipient_account": row["details"]["account_number"],
        "institution_code": row["details"]["bank_code"],
    }


def new_transfer(row: Row) -> Row:
    """The reply to a send has no fee, and only the recipient's id."""
    shown = without(row, "session", "fee_charged", "fees_breakdown", "gateway_response")
    return shown | {"recipient": row["recipient"]["id"], "transfersessionid": [], "transfertrials": []}


def listed_transfer(row: Row) -> Row:
    return without(row, "gateway_response")


def verified_transfer(row: Row) -> Row:
    return without(row, "request", "fees_breakdown") | {"recipient": without(row["recipient"], "isDeleted")}


def transfer_event(row: Row) -> Row:
    """`is_live` is about the business, so it is true of a test transfer too."""
    return verified_transfer(row) | {
        "integration": {"id": INTEGRATION, "is_live": True, "business_name": "Sandbox Merchant"}
    }


def new_refund(row: Row, charge: Row) -> Row:
    kept = ("id", "integration", "domain", "amount", "currency", "status", "createdAt", "refunded_by")
    return only(row, *kept, "merchant_note", "customer_note", "deducted_amount") | {
        "transaction": refunded_transaction(charge),
        "fully_deducted": bool(row["fully_deducted"]),
        "channel": None,
        "expected_at": row["createdAt"],
        "updatedAt": row["createdAt"],
    }


def fetched_account(row: Row) -> Row:
    return without(row, "metadata", "assignment") | {"split_config": None}


def listed_account(row: Row) -> Row:
    return fetched_account(row) | {"customer": without(row["customer"], "metadata")}
