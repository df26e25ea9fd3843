"""Says what a developer probably meant by a refused call. The console shares the refusals, and has no use for this."""

from risiti.common.ids import prefix_of
from risiti.errors import NotFound, Refusal
from risiti.features.reports.other_names import OTHER_NAMES, id_of
from risiti.infra.db import Sql

_KINDS = {"cus": "customer", "ord": "order", "pay": "payment", "pot": "payout", "rct": "receipt"}


async def hint_for(db: Sql, tenant_id: str, refusal: Refusal) -> str | None:
    if refusal.code == "account-number-taken":
        return "If that is the customer you mean, use this error's `customer`, which is their id."
    if refusal.code == "code-not-known":
        return f"The call is POST /v1/connections/{refusal.extra['connection']}/reconcile."
    if isinstance(refusal, NotFound) and refusal.what in OTHER_NAMES:
        return _of_another_kind(refusal) or await _by_other_name(db, tenant_id, refusal)
    return None


def _of_another_kind(missing: NotFound) -> str | None:
    kind = _KINDS.get(prefix_of(missing.id) or "")
    if kind is None or OTHER_NAMES[kind] == OTHER_NAMES[missing.what]:
        return None
    hint = f"That is the id of {'an' if kind == 'order' else 'a'} {kind}."
    if missing.what == "receipt" and kind != "payout":
        hint += f" GET /v1/receipts?{kind}={missing.id} lists its receipts."
    return hint


async def _by_other_name(db: Sql, tenant_id: str, missing: NotFound) -> str | None:
    id = await id_of(db, tenant_id, missing.what, missing.id)
    return f"That is the {OTHER_NAMES[missing.what].in_words} of {id}. This call takes the id." if id else None
