"""The table of trials."""

from collections.abc import Sequence
from datetime import datetime

from risiti.common.fields import View
from risiti.features.trials.model import Plan, Progress, Trial, TrialView
from risiti.infra.db import Page, Paging, Row, Sql, one, page
from risiti.rails.exchanges import StepName

_WITHOUT_FILES = """(
    SELECT tenant_id, id, connection_id, against, plan, progress, report, created_at, ended_at FROM trials) AS trials"""


class Named(View):
    id: str


def of_row(row: Row) -> Trial:
    return Trial(
        plan=Plan.model_validate(row["plan"]),
        progress={step: Progress.model_validate(each) for step, each in row["progress"].items()},
        report=row["report"] and TrialView.model_validate(row["report"]),
        **{name: row[name] for name in ("tenant_id", "id", "connection_id", "against", "created_at")},
    )


async def get(db: Sql, tenant_id: str, id: str) -> Trial:
    return of_row(await one(db, "trial", _WITHOUT_FILES, tenant_id, id))


async def find(db: Sql, tenant_id: str, paging: Paging) -> Page[Named]:
    return await page(db, Named.model_validate, _WITHOUT_FILES, tenant_id, paging)


async def open_on(db: Sql, tenant_id: str, connection_id: str) -> Trial | None:
    query = "SELECT * FROM trials WHERE (tenant_id, connection_id) = ($1, $2) AND ended_at IS NULL"
    row = await db.fetchrow(query, tenant_id, connection_id)
    return of_row(row) if row else None


async def last_id(db: Sql, tenant_id: str, connection_id: str) -> str | None:
    query = "SELECT max(id) FROM trials WHERE (tenant_id, connection_id) = ($1, $2)"
    id: str | None = await db.fetchval(query, tenant_id, connection_id)
    return id


async def file_of(db: Sql, trial: Trial) -> str | None:
    query = "SELECT file FROM trials WHERE (tenant_id, id) = ($1, $2)"
    file: str | None = await db.fetchval(query, trial.tenant_id, trial.id)
    return file


async def add(tx: Sql, trial: Trial) -> None:
    await tx.execute(
        """INSERT INTO trials (tenant_id, id, connection_id, against, plan, progress, step, attempt, marks, created_at)
           VALUES ($1, $2, $3, $4, $5, '{}', 'check', 1, '{}', $6)""",
        *(trial.tenant_id, trial.id, trial.connection_id, trial.against),
        *(trial.plan.model_dump(mode="json"), trial.created_at),
    )


async def save_progress(db: Sql, trial: Trial, step: StepName, progress: Progress) -> None:
    trial.progress[step] = progress
    query = "UPDATE trials SET progress = progress || $3 WHERE (tenant_id, id) = ($1, $2)"
    await db.execute(query, trial.tenant_id, trial.id, {step: progress.model_dump()})


async def record_under(db: Sql, trial: Trial, step: StepName, marks: Sequence[str]) -> None:
    """Tells every node's recorder which step is under way, and how to know the trial's own exchanges."""
    await db.execute(
        "UPDATE trials SET step = $3, attempt = $4, marks = $5 WHERE (tenant_id, id) = ($1, $2)",
        *(trial.tenant_id, trial.id, step, trial.progress_of(step).attempt, marks),
    )


async def end(tx: Sql, trial: Trial, report: TrialView, file: str | None, now: datetime) -> None:
    await tx.execute(
        "UPDATE trials SET report = $3, file = $4, ended_at = $5 WHERE (tenant_id, id) = ($1, $2)",
        *(trial.tenant_id, trial.id, report.model_dump(mode="json"), file, now),
    )
