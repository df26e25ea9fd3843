from functools import partial

from risiti.books.model import Order
from risiti.books.rules import part_payments
from risiti.books.rules.load_plan import LoadPlan
from risiti.engine import Engine
from risiti.infra.audit import Actor
from risiti.outbox import Handler, Job


def handlers(engine: Engine) -> dict[str, Handler]:
    return {part_payments.CLOSE_REVIEWS_JOB: Handler(partial(_close_reviews, engine))}


async def _close_reviews(engine: Engine, job: Job) -> None:
    id = str(job.subject_id)
    actor, plan = Actor.engine(job.tenant_id), LoadPlan(ids={id}, whole_orders={id})
    await engine.books.change(actor, plan, lambda unit: part_payments.close_reviews(unit, unit.get(Order, id)))
