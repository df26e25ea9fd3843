from risiti.api.params import TheCaller, TheEngine, ThePage, router_for
from risiti.features.access import audits, findings, repair_records, repairs
from risiti.features.access.audits import LoginAudit
from risiti.features.access.findings import Kind, LoginFinding
from risiti.features.access.repair_records import RepairView
from risiti.features.access.repairs import NewRepair, RepairOutcome, RepairPreview, RepairScope
from risiti.infra.db import Page

router = router_for("Login audit")


@router.post("/login_audits")
async def audit_logins(engine: TheEngine, caller: TheCaller) -> LoginAudit:
    """Compares each subscription with what its next login would get. This also runs every 15 minutes."""
    return await audits.run(engine, caller.tenant.id)


@router.get("/login_findings")
async def list_login_findings(
    engine: TheEngine, caller: TheCaller, paging: ThePage, kind: Kind | None = None
) -> Page[LoginFinding]:
    return await findings.find(engine.db, caller.tenant.id, paging, kind)


@router.post("/login_repairs/preview")
async def preview_login_repair(engine: TheEngine, caller: TheCaller, form: RepairScope) -> RepairPreview:
    """Changes nothing."""
    return await repairs.preview(engine, caller.tenant.id, form)


@router.post("/login_repairs", status_code=201)
async def repair_logins(engine: TheEngine, caller: TheCaller, form: NewRepair) -> RepairOutcome:
    """Answers 409 if the changes would no longer be those of the preview."""
    return await repairs.make(engine, caller, form)


@router.get("/login_repairs")
async def list_login_repairs(engine: TheEngine, caller: TheCaller, paging: ThePage) -> Page[RepairView]:
    return await repair_records.find(engine.db, caller.tenant.id, paging)


@router.post("/login_repairs/{id}/undo")
async def undo_login_repair(engine: TheEngine, caller: TheCaller, id: str) -> RepairOutcome:
    """Puts the rows back as they were."""
    return await repairs.undo(engine, caller, id)
