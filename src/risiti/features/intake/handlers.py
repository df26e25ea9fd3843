from functools import partial

from risiti.books.rules import decide, matching
from risiti.books.rules.unit_of_work import RERUN_JOB
from risiti.engine import Engine
from risiti.features.intake import intake
from risiti.outbox import Handler


def handlers(engine: Engine) -> dict[str, Handler]:
    return {
        decide.VERIFY_JOB: Handler(partial(intake.verify_hint, engine)),
        RERUN_JOB: Handler(partial(intake.recheck_lookalike, engine)),
        matching.COMPARE_JOB: Handler(partial(intake.compare_receipt, engine)),
    }
