"""Which rows the rules will ask for. Add to these plans whenever a rule makes a new look-up."""

from collections.abc import Sequence
from datetime import datetime, timedelta

from risiti.books.model import Receipt, reference_key
from risiti.books.received import ReceivedNotice
from risiti.books.rules import bank_matching, disputes, matching, searches, settlements, typed_codes
from risiti.books.rules.load_plan import LoadPlan, Search
from risiti.rails.keys import local_references
from risiti.rails.notice import Concern, Dispute, Enquiry, Failure, Movement, Paid, Unreadable
from risiti.rails.own_money import Settlement, TopUp


def for_notices(received_notices: Sequence[ReceivedNotice], now: datetime) -> LoadPlan:
    """Everything that deciding on these notices could touch."""
    plan = LoadPlan()
    for received in received_notices:
        notice, says = received.notice, received.notice.says
        plan.ids.update(filter(None, (received.attempt_id, received.customer_id, received.order_id, received.same_as)))
        if notice.provider_reference:
            plan.provider_references.add(notice.provider_reference)
        if isinstance(says, Unreadable) or received.rerun:
            plan.locks.add(received.digest)
        if isinstance(says, Concern):
            plan.locks.add(says.key)
            if says.debit_key and says.amount:
                plan.keys.add(says.debit_key)
                plan.around(says.amount.minor, "reversed by clerk", searches.entered_around(says.occurred_at, now))
        if isinstance(says, Enquiry) and says.account_reference:
            plan.references.add(reference_key(says.account_reference))
        if isinstance(says, Dispute):
            plan.keys.update(disputes.keys_of(says))
            plan.locks.update(disputes.review_subjects(says))
        if isinstance(says, Settlement | TopUp):
            plan.settlement_keys.add(says.key)
            plan.around_settlements(
                says.amount.minor, *_within(settlements.SAME_WITHIN, says.occurred_at), awaited=False
            )
            if says.number:
                plan.settlement_numbers.add(says.number.upper())
            if notice.doubt:
                plan.locks.add(received.digest)
        if isinstance(says, Movement) and bank_matching.may_be_own(says):
            plan.around_settlements(
                says.amount.minor, *_within(bank_matching.REACH, says.occurred_at or now), awaited=True
            )
        if isinstance(says, Movement) and says.set_aside:
            plan.keys.update(says.keys)
            plan.locks.update(matching.parked_subject(says.key_leg, key) for key in says.keys)
            continue
        if isinstance(says, Failure) and says.returned:
            says = says.returned  # It may prove to be that.
        if isinstance(says, Movement | Paid):
            plan.keys.update(says.keys)
        if isinstance(says, Paid):
            plan.locks.update(matching.parked_subject(leg, key) for key in says.keys for leg in ("out", "reversal"))
        if isinstance(says, Movement):
            plan.references.update(map(reference_key, says.readings))
            plan.deposit_references.update(says.readings)
            plan.keys.update(says.reverses)
            plan.locks.update(matching.parked_subject(says.key_leg, key) for key in says.keys)
            if says.number and (references := local_references(says.keys)):
                plan.locks.update(references)
                plan.numbers.add(says.number)
            if says.leg == "in" and notice.provider_reference:
                plan.locks.add(notice.provider_reference)  # Two parts of one payment must see each other to add up.
            if says.payer_key:
                plan.payer_keys.add(says.payer_key)
            if says.leg == "out" and not notice.provider_reference:
                plan.sent_amounts.add(says.amount.minor)
            for pool, search in searches.of(says, now).items():
                plan.around(says.amount.minor, pool, search)
            typed_codes.plan_for_notice(plan, received, says, now)
    return plan


def add_lookalikes(plan: LoadPlan, receipt: Receipt, *, stays_as_is: bool = False) -> None:
    """For a change that gives a receipt a new owner, or asks or answers a question about it.

    The search is by time alone, since the change may give it another reference or payer, unless it `stays_as_is`.
    """
    plan.ids.add(receipt.id)
    for pool, search in searches.of(receipt, receipt.created_at).items():
        plan.around(receipt.amount_minor, pool, search if stays_as_is else Search(search.start, search.end))
    typed_codes.plan_for_receipt(plan, receipt)


def _within(reach: timedelta, moment: datetime) -> tuple[datetime, datetime]:
    return moment - reach, moment + reach
