"""One search for whatever a payer can quote: a code, a phone, an account, a login, a name, or a whole SMS."""

import re
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any, TypeVar

from risiti.books.model import reference_key
from risiti.books.rules.matching import parked_subject
from risiti.books.views import OrderView, PaymentView, PayoutView, ReceiptView, ReviewView
from risiti.common import phones
from risiti.common.fields import View
from risiti.errors import Invalid
from risiti.infra.db import Sql
from risiti.rails.networks import NETWORKS
from risiti.tenants.tenants import Tenant

V = TypeVar("V", bound=View)

SHOWN = 20
_MOST_TYPED = 1000
_MOST_WORDS = 6
_PHONE = re.compile(r"[+\d\s().-]{7,}")
# A code may hold punctuation, as INV/2026/7 does, or be joined to the next word by it. So the text is cut four ways.
_WORDS = [re.compile(each) for each in (r"\w(?:\S*\w)?", r"\w+(?:[-/]\w+)*", r"\w+", r"[^\W_]+")]
# Among other words, a short number is more likely an amount or a date, and a short word is just a word.
_LIKE_A_CODE = re.compile(r".{6,}|(?=.*\d)(?=.*[^\W\d]).+")
_LAST = "\U0010ffff"  # Ends a range of all that starts with some text.
# Materialised, or the planner would read the table in the hope of meeting enough of them early.
_NAMED = f"""id = ANY (ARRAY (
    WITH named AS MATERIALIZED (
        SELECT id FROM customers WHERE tenant_id = $1 AND to_tsvector('simple', name) @@ to_tsquery('simple', ?))
    SELECT id FROM named LIMIT {SHOWN}))"""
_BY_LOGIN = "id = ANY (ARRAY (SELECT customer_id FROM subscriptions WHERE tenant_id = $1 AND lower(login) = ANY (?)))"


class Match(View):
    id: str
    account_number: str
    name: str
    phone: str | None


@dataclass
class Found:
    code: str | None = None
    """A network's code in what was typed, if there seems to be one."""
    receipts: list[ReceiptView] = field(default_factory=list)
    masked: list[ReceiptView] = field(default_factory=list)
    """From hidden numbers that could be the phone that was typed."""
    waiting: list[ReviewView] = field(default_factory=list)
    """Money under that code that is not booked until a person decides."""
    customers: list[Match] = field(default_factory=list)
    orders: list[OrderView] = field(default_factory=list)
    payments: list[PaymentView] = field(default_factory=list)
    payouts: list[PayoutView] = field(default_factory=list)

    def __len__(self) -> int:
        return sum(len(rows) for rows in vars(self).values() if isinstance(rows, list))


def _phone(text: str, country: str) -> str | None:
    """A local number is read in the tenant's country, or else in that of a network on which payers pay."""
    for guess in (country, *(each.country for each in NETWORKS.values())) if _PHONE.fullmatch(text) else ():
        with suppress(Invalid):
            return phones.e164(text, guess)
    return None


def _fits(mask: str, phone: str) -> bool:
    return re.sub(r"\D", "", mask.partition("*")[0]).lstrip("0") in phone


async def search(db: Sql, tenant: Tenant, typed: str) -> Found:
    async def rows(view: type[V], table: str, *clues: tuple[str, Any]) -> list[V]:
        """Each clue is a condition with `?` for its value, and reads one index."""
        given = [(condition, value) for condition, value in clues if value]
        parts = [
            f"(SELECT * FROM {table} WHERE tenant_id = $1 AND {condition.replace('?', f'${number}')} LIMIT {SHOWN})"
            for number, (condition, _) in enumerate(given, 2)
        ]
        found = await db.fetch(" UNION ALL ".join(parts), tenant.id, *(value for _, value in given)) if given else []
        # A void receipt is found, unless the one that holds its money is found too.
        ids = {row["id"] for row in found}
        distinct = {row["id"]: row for row in found if row.get("merged_into") not in ids - {row["id"]}}
        return [view.model_validate(dict(row)) for row in distinct.values()][:SHOWN]

    text = " ".join(typed[:_MOST_TYPED].split())
    if not text:
        return Found()
    key, phone, networks = reference_key(text), _phone(text, tenant.country), NETWORKS.values()
    pieces = {text, *(word for pattern in _WORDS for word in pattern.findall(text))}
    codes = [each for each in pieces if each == text or _LIKE_A_CODE.fullmatch(each)]
    spellings = [*{spelling for each in codes for spelling in (each, each.upper(), each.lower())}]
    references = [reference_key(each) for each in codes]
    keys = [network.key(code) for network in networks for code in network.codes_in(text)]
    code = next(filter(None, (network.likeliest_code_in(text) for network in networks)), None)
    hashed = next(filter(None, (network.payer_key(phone) for network in networks)), None)
    words = " & ".join(f"{word}:*" for word in re.findall(r"[^\W_]+", text)[:_MOST_WORDS])
    by_phone = "phone_clue(payer_key, payer_phone) = ? ORDER BY id DESC"
    name = 'upper(left(payer_name, 100)) COLLATE "C"'
    masked = await rows(ReceiptView, "receipts", (by_phone, phone and phone[-3:]))
    return Found(
        code=code,
        receipts=await rows(
            ReceiptView,
            "receipts",
            ("id = ANY (?)", spellings),
            ("number = ANY (?)", spellings),
            ("id = ANY (ARRAY (SELECT receipt_id FROM receipt_keys WHERE tenant_id = $1 AND key = ANY (?)))", keys),
            (by_phone, hashed and hashed.removeprefix("phone:")[:16]),
            (by_phone, phone and phone[-9:]),
            (
                """upper(translate(left(account_reference, 100), ' -', '')) = ? AND account_reference IS NOT NULL
                   AND customer_id IS NULL AND order_id IS NULL ORDER BY id DESC""",
                key,
            ),
            (
                f"""payer_name IS NOT NULL AND {name} BETWEEN upper(?) AND upper(?) || '{_LAST}'
                    ORDER BY {name} DESC, id DESC""",
                text,
            ),
        ),
        masked=[each for each in masked if phone and _fits(each.payer_phone or "", phone)],
        waiting=await rows(
            ReviewView,
            "reviews",
            ("subject = ANY (?) AND status = 'open'", [parked_subject("in", each) for each in keys]),
        ),
        customers=await rows(
            Match,
            "customers",
            ("id = ANY (?)", spellings),
            ("phone = ?", phone),
            (f"""account_key COLLATE "C" BETWEEN ? AND ? || '{_LAST}' ORDER BY account_key COLLATE "C" """, key),
            ("account_key = ANY (?)", references),
            (_BY_LOGIN, [each.lower() for each in pieces]),
            (_NAMED, words),
        ),
        orders=await rows(OrderView, "orders", ("id = ANY (?)", spellings), ("reference_key = ANY (?)", references)),
        payments=await rows(
            PaymentView,
            "payments",
            ("id = ANY (?)", spellings),
            ("reference = ANY (?)", spellings),
            ("provider_reference = ANY (?)", spellings),
            ("code = ANY (?)", references),
            # A payment's phone was read in the country of its currency.
            ("phone = ANY (?) ORDER BY id DESC", _PHONE.fullmatch(text) and phones.in_any_country(text)),
        ),
        payouts=await rows(
            PayoutView,
            "payouts",
            ("id = ANY (?)", spellings),
            ("reference = ANY (?)", spellings),
            ("provider_reference = ANY (?)", spellings),
        ),
    )
