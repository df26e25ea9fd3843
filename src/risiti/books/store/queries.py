"""The loader's look-ups that are more than a probe by one column. Each condition is that of a partial index."""

from collections.abc import Collection, Iterable
from datetime import datetime
from typing import Any

from risiti.books.rules.load_plan import Pool, Search
from risiti.infra.db import Lookup, by

Wanted = Collection[tuple[str, Any]]


def unanswered_prompts(payer_keys: Wanted) -> Lookup:
    payer_key = "'phone:' || encode(sha256(ltrim(phone, '+')::bytea), 'hex')"
    unanswered = "code IS NOT NULL AND status IN ('processing', 'cancelled', 'abandoned')"
    return by("payments", payer_key, payer_keys, where=unanswered)


def decisive_payments(order_ids: Wanted) -> Lookup:
    return by("payments", "order_id", order_ids, where="status IN ('pending', 'processing', 'completed')")


def payouts_in_flight(amounts: Wanted) -> Lookup:
    in_flight = "(status = 'processing' OR failure ->> 'code' = 'not_paid')"
    return by("payouts", "amount_minor", amounts, where=in_flight, type="bigint")


def open_refunds(receipt_ids: Wanted) -> Lookup:
    return by("payouts", "refund_of", receipt_ids, where="status IN ('pending', 'processing')")


def receipts_of_debts(customer_ids: Wanted) -> Lookup:
    return by("reviews", "customer_id", customer_ids, "receipt_id", "kind = 'negative_balance' AND status = 'open'")


def surpluses_paid_to(order_ids: Wanted) -> Lookup:
    accounts = [(tenant_id, f"order:{id}") for tenant_id, id in order_ids]
    return by("entries", "credit", accounts, "receipt_id", "memo = 'surplus'")


def entries(column: str, ids: Wanted) -> Lookup:
    return by("entries", column, ids, f"{column}, debit, credit, amount_minor")


def virtual_accounts(references: Wanted) -> Lookup:
    wanted = "connection_id, customer_id, deposit_reference, account_holder, status = 'active'"
    return by("virtual_accounts", "deposit_reference", references, wanted)


def settlements_around(
    tenant_id: str,
    span: tuple[datetime, datetime] | None,
    amounts: Collection[int],
    numbers: Collection[str],
    *,
    awaited: bool,
) -> Lookup:
    return Lookup(
        """SELECT id FROM settlements WHERE tenant_id = wanted.tenant_id
           AND occurred_at BETWEEN wanted.earliest AND wanted.latest
           AND (wanted.amounts @> to_jsonb(amount_minor) OR wanted.numbers ? upper(number) OR key LIKE 'staff:%'
                OR wanted.awaited AND in_transit_minor + confirmed_minor + lost_minor > 0)""",
        [(tenant_id, *span, tuple(amounts), tuple(numbers), awaited)] if span else [],
        ("earliest timestamptz", "latest timestamptz", "amounts jsonb", "numbers jsonb", "awaited boolean"),
    )


_POOLS: dict[Pool, str] = {
    "without code": "network IS NOT NULL AND network_code IS NULL",
    "with code": "network_code IS NOT NULL",
    "typed code": "code_is_typed",
    "at bank": "at_bank",
    "roughly timed": "roughly_timed",
    "reversed by clerk": "on_clerks_word AND leg = 'reversal'",
    "unexplained": "direction = 'out' AND leg <> 'fee' AND payout_id IS NULL AND reverses_id IS NULL",
}


# For plain ASCII this is `reference_key`. A receipt with any other reference is loaded, and the rules compare it.
_NOT_TOLD_APART = """
    (wanted.refs = '[]' OR coalesce(account_reference, '') !~ '^[ -~]+$'
     OR wanted.refs ? upper(translate(account_reference, ' -', '') COLLATE "C"))
    AND (wanted.phones = '[]' OR coalesce(payer_key, '') NOT LIKE 'phone:%' OR wanted.phones ? payer_key)"""


def receipts_in_pools(searches: Iterable[tuple[str, int, Pool, Search]]) -> list[Lookup]:
    wanted: dict[Pool, list[tuple[Any, ...]]] = {pool: [] for pool in _POOLS}
    for tenant_id, amount_minor, pool, search in searches:
        clues = tuple(search.references), tuple(search.phone_keys)  # A set would be sent as rows, not as one value.
        wanted[pool].append((tenant_id, amount_minor, search.start, search.end, *clues))
    return [
        Lookup(
            # No receipt's span is longer than a day, which bounds the index scan.
            f"""SELECT id FROM receipts WHERE tenant_id = wanted.tenant_id AND amount_minor = wanted.amount
                AND occurred_at <= wanted.latest
                AND occurred_until BETWEEN wanted.earliest AND wanted.latest + interval '1 day' AND {where}
                AND {_NOT_TOLD_APART}""",
            wanted[pool],
            ("amount bigint", "earliest timestamptz", "latest timestamptz", "refs jsonb", "phones jsonb"),
        )
        for pool, where in _POOLS.items()
    ]


def _receipts(of: str, column: str, select: str = "id", where: str = "true") -> str:
    return f"""SELECT {of}.tenant_id, found.* FROM {of}, LATERAL (
        SELECT {select} FROM receipts WHERE tenant_id = {of}.tenant_id AND {column} = {of}.id AND {where} OFFSET 0
    ) AS found"""


# Each receipt comes with its family: what it reverses or was merged into, and all that reverse any of these. A clerk's
# entry also brings the other receipts of its order.
WITH_FAMILIES = f"""
    WITH family(tenant_id, id) AS ({_receipts("named", "id", "unnest(ARRAY[id, reverses_id, merged_into])")}),
    entered_for(tenant_id, id) AS ({_receipts("family", "id", "order_id", "on_clerks_word")}),
    original(tenant_id, id) AS (SELECT * FROM family UNION ALL {_receipts("entered_for", "order_id")})
    SELECT * FROM original UNION ALL {_receipts("original", "reverses_id")}"""
