"""Making a receipt, and what later notices of the same money add to it."""

from risiti.books import accounts, allocate, reversals, sameness
from risiti.books.arrival import Arrival, Outcome
from risiti.books.folio import Folio
from risiti.books.model import Receipt, Review
from risiti.books.owners import Owner
from risiti.errors import Conflict
from risiti.money import Money
from risiti.rails.notice import Movement

_DETAILS = (
    "network_code",
    "number",
    "shortcode",
    "channel",
    "account_reference",
    "payer_name",
    "payer_phone",
    "payer_key",
)
_SPENT_ON = {"fee": accounts.FEES, "out": accounts.PAYOUTS, "reversal": accounts.RETURNS}


def book(folio: Folio, arrival: Arrival, money: Movement) -> Receipt:
    start, end = sameness.span(money, folio.now)
    receipt = folio.add(
        Receipt,
        "rct",
        connection_id=arrival.connection_id,
        leg=money.leg,
        direction=money.direction,
        amount_minor=money.amount.minor,
        surcharge_minor=money.surcharge_minor,
        currency=money.amount.currency,
        network=money.network,
        occurred_at=start,
        occurred_until=end,
        route=arrival.route,
        reverses_key=next(iter(money.reverses), None),
        **{name: getattr(money, name) for name in _DETAILS},
    )
    folio.announce("receipt.recorded", receipt)
    source = accounts.provider(receipt.connection_id)
    if receipt.direction == "out":
        folio.post(_SPENT_ON[money.leg], source, money.amount, "payout" if money.leg == "out" else money.leg, receipt)
    elif money.leg == "reversal":
        memo = "payout returned" if money.reverses_leg == "out" else "won back"
        folio.post(source, _SPENT_ON[money.reverses_leg], money.amount, memo, receipt)
    folio.post(source, accounts.FEES, Money(money.surcharge_minor, receipt.currency), "fee paid by payer", receipt)
    _claim_keys(folio, receipt, money)
    _charge_fee(folio, receipt, money)
    return receipt


def hear_again(folio: Folio, known: list[Receipt], money: Movement, owner: Owner) -> tuple[Outcome, Receipt]:
    """Never books again. Adds keys and detail, and gives the money to its owner if that is news."""
    for receipt in known:
        if receipt.amount != money.amount:
            summary = f"Receipt {receipt.label} is for {receipt.amount}, but another notice of it says {money.amount}."
            folio.ask_about(receipt, "amount_differs", summary, once=True)
            if len(known) == 1:
                _claim_keys(folio, receipt, money)
            return "differs", receipt
    # Keep the one that has had an effect, so that as little as possible is undone.
    receipt, *voids = sorted(known, key=lambda each: _least_to_undo(folio, each))
    if not all(_can_be_voided(folio, void) for void in voids):
        summary = f"Receipts {' and '.join(each.id for each in known)} are the same money, and are booked twice."
        folio.ask_about(receipt, "concern", summary, once=True)
        return "duplicate", receipt
    revision, reference = folio.revision, receipt.account_reference
    for void in voids:
        _merge(folio, void, receipt)
        if void.assigned_by and (void.customer_id, void.order_id) != (receipt.customer_id, receipt.order_id):
            summary = f"A clerk gave {void.label} to another owner, but it is the same money as this receipt."
            folio.ask_about(receipt, "owner_differs", summary, once=True)
    _claim_keys(folio, receipt, money)
    _add_details(folio, receipt, money)
    if folio.revision > revision:
        sameness.reconsider_lookalikes(folio, receipt)
    _charge_fee(folio, receipt, money)
    if receipt.leg == "in":
        allocate.reconsider(folio, receipt, owner, reference_is_news=reference != receipt.account_reference)
    return "duplicate", receipt


def merge_on_clerks_word(folio: Folio, void: Receipt, kept: Receipt) -> None:
    if void.merged_into or kept.merged_into or sameness.differ(void.network_code, kept.network_code):
        raise Conflict("That has proved to be other money. Look at the review again.")
    if void.payment_id or not _can_be_voided(folio, void):
        raise Conflict(f"Receipt {void.label} has settled a payment or is being refunded, so it cannot be voided.")
    _merge(folio, void, kept)
    sameness.reconsider_lookalikes(folio, kept)


def merge_copies(folio: Folio, copy: Receipt, first: Receipt) -> None:
    """For money that was booked twice. Either receipt may go, so the one that has had the most effect is kept."""
    went_back = [each for receipt in (first, copy) for each in folio.filed(Receipt, ("reverses", receipt.id))]
    questions = (review for each in went_back for review in folio.filed(Review, each.id))
    if any((review.kind, review.status) == ("booked_twice", "open") for review in questions):
        raise Conflict(f"Money that went back for {copy.label} was booked twice too. Resolve that review first.")
    kept, void = sorted((first, copy), key=lambda each: _least_to_undo(folio, each))
    merge_on_clerks_word(folio, void, kept)


def _least_to_undo(folio: Folio, receipt: Receipt) -> tuple[bool, bool, str]:
    """Sorts the receipt that should be kept first."""
    return not _paid_an_order(folio, receipt), not (receipt.payment_id or receipt.payout_id), receipt.id


def take_code_from(folio: Folio, receipt: Receipt) -> None:
    """Undoes a wrong join. The receipt waits for its own code again."""
    folio.note(receipt, None, "code disproved", receipt.network_code)
    folio.give_up_key(folio.keys[receipt.leg, f"{receipt.network}:{receipt.network_code}"])
    folio.change(receipt, network_code=None, number=None)
    folio.file(receipt, (receipt.amount, True))


def add_fee_row(folio: Folio, receipt: Receipt, fee: Movement) -> Outcome:
    before = receipt.fee_minor
    _learn_fee(folio, receipt, fee.amount.minor)
    return "booked" if before == 0 else "duplicate" if before == fee.amount.minor else "differs"


def _claim_keys(folio: Folio, receipt: Receipt, money: Movement) -> None:
    for key in money.keys:
        if (money.key_leg, key) not in folio.keys:
            folio.claim(receipt, money.key_leg, key)
            folio.settle_reviews(key, "booked", "concern")  # Such as a dispute, now lost.
            folio.settle_reviews(sameness.waiting_as(money.key_leg, key), "confirmed")  # What was parked waits no more.
    if money.network_code and receipt.lacks_code:
        folio.change(receipt, network_code=money.network_code, number=money.number)


def _add_details(folio: Folio, receipt: Receipt, news: Movement | Receipt) -> None:
    folio.change(receipt, **{name: getattr(news, name) for name in _DETAILS if getattr(receipt, name) is None})
    if news.occurred_at:
        start, end = sameness.span(news, folio.now)
        if end - start < receipt.occurred_until - receipt.occurred_at:
            folio.change(receipt, occurred_at=start, occurred_until=end)


def _charge_fee(folio: Folio, receipt: Receipt, money: Movement) -> None:
    if money.leg == "fee":
        return
    _learn_fee(folio, receipt, money.fee_minor)
    for key in money.keys:
        # A statement runs newest first, so a fee's row can come before the row that it was charged on.
        early = folio.receipt_under("fee", key)
        if early and early.leg == "fee" and sameness.fee_parent(folio, [key], early.shortcode) is receipt:
            folio.post(accounts.provider(early.connection_id), accounts.FEES, early.amount, "merged", early)
            _void(folio, early, receipt)
            _learn_fee(folio, receipt, early.amount_minor)


def _learn_fee(folio: Folio, receipt: Receipt, fee_minor: int) -> None:
    """Of two fees the higher is booked, so that the order of notices, and their repeats, make no difference."""
    lower, higher = (Money(minor, receipt.currency) for minor in sorted((receipt.fee_minor, fee_minor)))
    if lower.minor and lower != higher:
        summary = f"Notices give the fee on receipt {receipt.label} as {lower} and as {higher}. The higher is booked."
        folio.ask_about(receipt, "amount_differs", summary, once=True)
    more = Money(higher.minor - receipt.fee_minor, receipt.currency)
    folio.post(accounts.FEES, accounts.provider(receipt.connection_id), more, "fee", receipt)
    folio.change(receipt, fee_minor=higher.minor)


def _paid_an_order(folio: Folio, receipt: Receipt) -> bool:
    return accounts.order(receipt.order_id or "") in folio.holdings(receipt)


def strike_out(folio: Folio, receipt: Receipt, why: str) -> None:
    """For money that never moved. Its keys are free again, in case it does."""
    if receipt.reversed_minor or not _can_be_voided(folio, receipt):
        raise Conflict(f"Money has gone back against receipt {receipt.label}, so it cannot be voided.")
    _undo_entries(folio, receipt, "voided")
    for claimed in list(folio.keys_of[receipt.id]):
        folio.give_up_key(claimed)
    folio.note(receipt, None, "note", why)
    _void(folio, receipt, receipt)


def _can_be_voided(folio: Folio, receipt: Receipt) -> bool:
    """Not while a refund of it is under way, nor once a payout rests on it."""
    if receipt.leg != "in":
        return not (receipt.payout_id or receipt.reversed_minor)
    return sum(folio.holdings(receipt).values()) + folio.balances(receipt)[accounts.RETURNS] == receipt.worth_minor


def _undo_entries(folio: Folio, void: Receipt, memo: str) -> None:
    source = accounts.provider(void.connection_id)
    if void.leg == "in":
        allocate.take_back(folio, void, source, memo)
        folio.post(accounts.RETURNS, source, Money(folio.balances(void)[accounts.RETURNS], void.currency), memo, void)
    elif void.direction == "out":
        folio.post(source, _SPENT_ON[void.leg], void.amount, memo, void)
    else:
        folio.post(accounts.PAYOUTS, source, void.amount, memo, void)
    folio.post(accounts.FEES, source, Money(void.surcharge_minor, void.currency), memo, void)
    folio.post(source, accounts.FEES, Money(void.fee_minor, void.currency), memo, void)


def _merge(folio: Folio, void: Receipt, kept: Receipt) -> None:
    """Two receipts proved to be one. A compensating entry takes the second out of the books."""
    _undo_entries(folio, void, "merged")
    _learn_fee(folio, kept, void.fee_minor)
    _void(folio, void, kept)
    reversals.untie(folio, void)
    _add_details(folio, kept, void)
    if void.reversed_minor:
        for reversal in folio.filed(Receipt, ("reverses", void.id)):
            folio.change(reversal, reverses_id=kept.id)
            folio.file(reversal, ("reverses", kept.id))
        folio.change(kept, reversed_minor=kept.reversed_minor + void.reversed_minor)
        folio.change(void, reversed_minor=0)
        folio.announce("receipt.reversed", kept)
        reversals.take_back(folio, kept)


def _void(folio: Folio, void: Receipt, kept: Receipt) -> None:
    folio.change(void, merged_into=kept.id)
    folio.note(void, None, "voided", None if kept is void else f"the same money as {kept.id}")
    folio.hand_over_keys(void, kept)
    folio.settle_reviews(void.id, "voided")
    for review in folio.filed(Review, ("like", void.id)):
        if (review.kind, review.status, review.receipt_id) == ("booked_twice", "open", kept.id):
            folio.resolve(review, "voided")
        elif (review.kind, review.status) == ("booked_twice", "open"):  # A third copy is now a copy of the kept one.
            folio.change(review, lookalike_id=kept.id)
    folio.announce("receipt.voided", void)
    sameness.reconsider_lookalikes(folio, void)
