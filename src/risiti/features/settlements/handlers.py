from functools import partial

from risiti.books.rules import bank_matching, settlements
from risiti.engine import Engine
from risiti.features.settlements import checking, postings
from risiti.outbox import Handler


def handlers(engine: Engine) -> dict[str, Handler]:
    return {
        settlements.CHECK_JOB: Handler(partial(checking.check_connection, engine), at_once=1),
        checking.WATCH_JOB: Handler(partial(checking.watch, engine), at_once=1),
        settlements.MATCH_JOB: Handler(partial(postings.match, engine.books), at_once=1),
        bank_matching.RELEASE_JOB: Handler(partial(postings.release, engine.books), at_once=1),
    }
