"""Who may have meant the money that waits in suspense. Only a clerk acts on it."""

import re
from contextlib import suppress
from itertools import pairwise

from risiti.books.model import reference_key
from risiti.common import phones
from risiti.common.fields import View
from risiti.common.typos import one_slip_from
from risiti.errors import Invalid
from risiti.infra.db import Sql, one
from risiti.rails.networks import NETWORKS
from risiti.tenants.tenants import Tenant

_SHOWN = 5
_LONGEST_TYPED = 30
# One index probe per spelling: given hundreds at once, the planner would rather read every customer.
_SPELT = """id = ANY (ARRAY (
    SELECT (SELECT id FROM customers WHERE tenant_id = $1 AND account_key = key) FROM unnest($2::text[]) AS key))"""
_LOOK_ALIKE = ("O0", "I1", "L1", "S5", "B8", "Z2")


class Suggestion(View):
    customer: str
    account_number: str
    name: str
    reasons: list[str]


def _misread(typed: str) -> set[str]:
    key = reference_key(typed)
    swapped = {key.replace(*pair) for pair in _LOOK_ALIKE} | {key.replace(*pair[::-1]) for pair in _LOOK_ALIKE}
    return {key, re.sub(r"\W", "", key), key.lstrip("0"), *swapped, *map(reference_key, typed.split())}


def _near(accounts: list[str]) -> set[str]:
    keys = set(map(reference_key, accounts))
    return set().union(*map(_misread, accounts), *map(one_slip_from, keys)) - keys


def _named_in(narration: str) -> set[str]:
    """Each word, and each two words together, since a teller may write MN124 as `MN 124`."""
    words = [*narration.split(), *re.findall(r"[\w-]+", narration)]  # An account number may hold punctuation.
    return set(map(reference_key, [*words, *map("".join, pairwise(words))]))


async def for_receipt(db: Sql, tenant: Tenant, receipt_id: str) -> list[Suggestion]:
    receipt = await one(db, "receipt", "receipts", tenant.id, receipt_id)
    typed, shown_phone = (receipt["account_reference"] or "")[:_LONGEST_TYPED], receipt["payer_phone"] or ""
    typed_phone = None
    with suppress(Invalid):
        typed_phone = phones.e164(typed, tenant.country)
    networks = [each for each in NETWORKS.values() if receipt["network"] in (None, each.name)]
    phones_like = next(filter(None, (each.phones_like(shown_phone) for each in networks)), None)
    quoted = await db.fetchval(
        "SELECT array_agg(account_in_sms) FILTER (WHERE account_in_sms <> '') FROM lookups "
        "WHERE tenant_id = $1 AND code = $2",
        *(tenant.id, receipt["network_code"]),
    )
    # Each clue is (weight, reason, condition on a customer, its value).
    clues = [
        (5, "the account in the payer's message", _SPELT, quoted and set(map(reference_key, quoted))),
        (2, "it looks like the account in their message", _SPELT, quoted and _near(quoted)),
        (4, "the payer's phone", "phone = $2", shown_phone),
        (
            4,
            "the payer's phone",
            "'phone:' || encode(sha256(ltrim(phone, '+')::bytea), 'hex') = $2",
            receipt["payer_key"],
        ),
        (4, "their phone was typed as the account", "phone = $2", typed_phone),
        (3, "the account is in the bank's narration", _SPELT, _named_in(receipt["narration"] or "")),
        (3, "the account looks the same", _SPELT, typed and _misread(typed)),
        (2, "the account is one slip away", _SPELT, typed and one_slip_from(reference_key(typed))),
        (
            2,
            "the payer's masked phone fits",
            "right(phone, 3) = right($2, 3) AND phone LIKE $2",
            phones_like,
        ),
    ]
    found: dict[str, tuple[Suggestion, dict[str, int]]] = {}
    for weight, reason, condition, value in clues:
        query = f"""SELECT id AS customer, account_number, name FROM customers
                    WHERE tenant_id = $1 AND enabled AND {condition} LIMIT 500"""
        for row in await db.fetch(query, tenant.id, value) if value else []:
            suggestion, weights = found.setdefault(row["customer"], (Suggestion(**row, reasons=[]), {}))
            weights[reason] = weight
            suggestion.reasons = list(weights)
    ranked = sorted(found.values(), key=lambda each: (-sum(each[1].values()), each[0].account_number))
    return [suggestion for suggestion, _ in ranked[:_SHOWN]]
