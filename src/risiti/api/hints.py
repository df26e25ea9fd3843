"""Says what a developer probably meant by a refused call. The console shares the refusals, and has no use for this."""

from risiti.books.model import reference_key
from risiti.common.ids import prefix_of
from risiti.errors import NotFound, Refusal
from risiti.infra.db import Sql

_KINDS = {"cus": "customer", "ord": "order", "pay": "payment", "pot": "payout", "rct": "receipt"}
# For each kind: its table, and the other name that people know one by, as a column and in words.
_OTHER_NAMES = {
    "customer": ("customers", "account_key", "account number"),
    "order": ("orders", "reference", "reference"),
    "payment": ("payments", "reference", "reference"),
    "payout": ("payouts", "reference", "reference"),
    "refund": ("payouts", "reference", "reference"),
    "receipt": ("receipts", "number", "number"),
}


async def hint_for(db: Sql, tenant_id: str, refusal: Refusal) -> str | None:
    if refusal.code == "account-number-taken":
        return "If that is the customer you mean, use this error's `customer`, which is their id."
    if refusal.code == "code-not-known":
        return f"The call is POST /v1/connections/{refusal.extra['connection']}/reconcile."
    if isinstance(refusal, NotFound) and refusal.what in _OTHER_NAMES:
        return _of_another_kind(refusal) or await _by_other_name(db, tenant_id, refusal)
    return None


def _of_another_kind(missing: NotFound) -> str | None:
    kind = _KINDS.get(prefix_of(missing.id) or "")
    if kind is None or _OTHER_NAMES[kind] == _OTHER_NAMES[missing.what]:
        return None
    hint = f"That is the id of {'an' if kind == 'order' else 'a'} {kind}."
    if missing.what == "receipt" and kind != "payout":
        hint += f" GET /v1/receipts?{kind}={missing.id} lists its receipts."
    return hint


async def _by_other_name(db: Sql, tenant_id: str, missing: NotFound) -> str | None:
    if not missing.id.isprintable():  # PostgreSQL refuses a NUL.
        return None
    table, column, in_words = _OTHER_NAMES[missing.what]
    name = reference_key(missing.id) if column == "account_key" else missing.id
    id = await db.fetchval(f"SELECT min(id) FROM {table} WHERE tenant_id = $1 AND {column} = $2", tenant_id, name)
    return f"That is the {in_words} of {id}. This call takes the id." if id else None
