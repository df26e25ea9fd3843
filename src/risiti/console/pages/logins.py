"""Where logins differ from their subscriptions, and the repairs."""

from collections import defaultdict
from typing import cast

from starlette.responses import Response

from risiti.common.counts import counted
from risiti.console import confirming
from risiti.console.confirming import Question
from risiti.console.request import ConsoleRequest
from risiti.console.router import Router
from risiti.features.access import audits, findings, following, repair_records, repairs
from risiti.features.access.repairs import NewRepair, RepairOutcome, RepairPreview, RepairScope
from risiti.infra.db import Paging

router = Router()

_PATH = "/console/setup/logins"
_LOGINS_SHOWN = 100
_REPAIRS_SHOWN = 10
_KINDS = {
    "paid_but_refused": ("Paid, but refused", "bad"),
    "no_password": ("No password", "bad"),
    "unpaid_but_accepted": ("Unpaid, but let in", "warn"),
    "wrong_speed": ("Wrong speed", "warn"),
    "other_password": ("Password changed", "warn"),
    "not_billed": ("Nobody is billed", "neutral"),
}


@router.page(_PATH, "owner")
async def listing(request: ConsoleRequest) -> Response:
    tenant_id, kind = request.tenant.id, request.query.get("kind")
    chosen = cast(findings.Kind, kind) if kind in _KINDS else None
    counts = await findings.counts(request.db, tenant_id)
    return request.render(
        "setup/logins.html",
        page=await findings.find(request.db, tenant_id, request.paging, chosen),
        kinds=_KINDS,
        tabs={"": "All"} | {name: f"{_KINDS[name][0]} ({counts[name]:,})" for name in _KINDS if name in counts},
        can_repair=bool(counts.keys() - {"not_billed"}),
        is_set_up=bool(await following.kind_in_use(request.db, tenant_id)),
        last=await findings.last_audit(request.db, tenant_id),
        repairs=(await repair_records.find(request.db, tenant_id, Paging(_REPAIRS_SHOWN))).data,
    )


@router.action(f"{_PATH}/audit", "owner")
async def audit(request: ConsoleRequest) -> Response:
    done = await audits.run(request.engine, request.tenant.id)
    unseen = f" Subscriptions that have no login to check: {done.without_login:,}." if done.without_login else ""
    return request.done(f"{counted(done.logins, 'login')} checked.{unseen}", _PATH)


@router.action(f"{_PATH}/repair", "owner")
async def repair(request: ConsoleRequest) -> Response:
    scope = RepairScope(logins=[login] if (login := request.text("login")) else None)
    if request.answer is None:
        preview = await repairs.preview(request.engine, request.tenant.id, scope)
        if not preview.changes:
            return request.done("There is nothing that a repair can change. A password has to be set by hand.", _PATH)
        await confirming.ask(request, _question(preview))
    form = NewRepair(logins=scope.logins, digest=request.text("digest"))
    return request.done(_said(await repairs.make(request.engine, request.caller, form), "repaired"), _PATH)


@router.action(f"{_PATH}/repairs/{{id}}/undo", "owner")
async def undo(request: ConsoleRequest, id: str) -> Response:
    made = await repair_records.get(request.db, request.tenant.id, id)
    said = [
        f"{counted(len(made.logins), 'login')} will be put back as before the repair, "
        "even if that shuts out someone who paid."
    ]
    await confirming.ask(request, Question("Undo this repair?", "Yes, undo it", said, is_harmful=True))
    return request.done(_said(await repairs.undo(request.engine, request.caller, id), "put back"), _PATH)


def _question(preview: RepairPreview) -> Question:
    by_login = defaultdict(list)
    for change in preview.changes:
        by_login[change.login].append(change.summary)
    said = [f"{login}: {'. '.join(summaries)}." for login, summaries in list(by_login.items())[:_LOGINS_SHOWN]]
    if len(by_login) > _LOGINS_SHOWN:
        said.append(f"And {counted(len(by_login) - _LOGINS_SHOWN, 'login')} more.")
    if preview.not_repairable:
        said.append(
            f"{counted(len(preview.not_repairable), 'login')} will stay on the list, since no repair helps there."
        )
    said.append("You can undo this afterwards.")
    return Question(
        f"Repair {counted(len(by_login), 'login')}?", "Yes, repair", said, carries={"digest": preview.digest}
    )


def _said(outcome: RepairOutcome, what: str) -> str:
    skipped = (
        f" {counted(len(outcome.skipped), 'login')} had changed meanwhile, and stayed so." if outcome.skipped else ""
    )
    return f"{counted(len(outcome.logins) - len(outcome.skipped), 'login')} {what}.{skipped}"
