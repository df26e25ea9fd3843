"""Making a receipt, and what later notices of the same money add to it."""

from risiti.books.model import Order, Payment, Receipt
from risiti.books.received import Outcome, ReceivedNotice
from risiti.books.rules import accounts, allocation, amounts, matching, owners, payout_states, reversals, typed_codes
from risiti.books.rules.loaded_rows import NotLoaded
from risiti.books.rules.owners import Owner
from risiti.books.rules.unit_of_work import UnitOfWork
from risiti.common.money import Money
from risiti.errors import Conflict
from risiti.rails.notice import Movement

_DETAILS = (
    "network_code",
    "number",
    "shortcode",
    "channel",
    "narration",
    "account_reference",
    "payer_name",
    "payer_phone",
    "payer_key",
    "balance_after_minor",
)
_BOOKED_TWICE = "are the same money, and are booked twice."
_SPENT_ON = {"fee": accounts.FEES, "out": accounts.PAYOUTS, "reversal": accounts.RETURNS}


def add(unit: UnitOfWork, received: ReceivedNotice, money: Movement, *, on_clerks_word: bool) -> Receipt:
    """The receipt and its keys. The caller books its money."""
    start, end = matching.span(money, unit.now)
    receipt = unit.add(
        Receipt,
        "rct",
        connection_id=received.connection_id,
        leg=money.leg,
        direction=money.direction,
        amount_minor=money.amount.minor,
        surcharge_minor=money.surcharge_minor,
        currency=money.amount.currency,
        network=money.network,
        occurred_at=start,
        occurred_until=end,
        at_bank=money.at_bank,
        roughly_timed=money.roughly_timed,
        on_clerks_word=on_clerks_word,
        code_is_typed=on_clerks_word and money.network_code is not None,
        looked_up=(received.attempt_id or "").startswith("lkp_"),
        route=received.route,
        reverses_key=next(iter(money.reverses), None),
        **{name: getattr(money, name) for name in _DETAILS},
    )
    _claim_keys(unit, receipt, money)
    return receipt


def book(unit: UnitOfWork, received: ReceivedNotice, money: Movement, *, on_clerks_word: bool) -> Receipt:
    receipt = add(unit, received, money, on_clerks_word=on_clerks_word)
    unit.emit("receipt.recorded", receipt)
    source = accounts.provider(receipt.connection_id)
    if receipt.direction == "out":
        unit.post(_SPENT_ON[money.leg], source, money.amount, "payout" if money.leg == "out" else money.leg, receipt)
    elif money.leg == "reversal":
        memo = "payout returned" if money.reverses_leg == "out" else "won back"
        unit.post(source, _SPENT_ON[money.reverses_leg], money.amount, memo, receipt)
    unit.post(source, accounts.FEES, Money(money.surcharge_minor, receipt.currency), "fee paid by payer", receipt)
    _charge_fee(unit, receipt, money)
    return receipt


def add_news(unit: UnitOfWork, known: list[Receipt], money: Movement, owner: Owner) -> tuple[Outcome, Receipt]:
    """Never books again. Adds keys and detail, and gives the money to its owner if that is news."""
    for receipt in known:
        if receipt.amount != money.amount:
            amounts.review_difference(unit, receipt, money.amount)
            if len(known) == 1:
                _claim_keys(unit, receipt, money)
            return "differs", receipt
    # Keep the one that has had an effect, so that as little as possible is undone.
    receipt, *voids = sorted(known, key=lambda each: _least_to_undo(unit, each))
    if not all(_can_be_merged(void, receipt) for void in voids):
        summary = f"Receipts {' and '.join(each.id for each in known)} {_BOOKED_TWICE}"
        unit.review_receipt(receipt, "concern", summary, "booked twice")
        return "duplicate", receipt
    revision, reference, before = unit.revision, receipt.account_reference, _bank_and_owner(receipt)
    for void in voids:
        _merge(unit, void, receipt)
        if void.assigned_by and (void.customer_id, void.order_id) != (receipt.customer_id, receipt.order_id):
            summary = f"A clerk gave {void.label} to another owner, but it is the same money as this receipt."
            unit.review_receipt(receipt, "owner_differs", summary, "merged")
    _claim_keys(unit, receipt, money)
    _add_details(unit, receipt, money)
    if unit.revision > revision:
        matching.reconsider_lookalikes(unit, receipt)
    _charge_fee(unit, receipt, money)
    if receipt.leg == "in" and not receipt.settlement_id:
        allocation.reconsider(unit, receipt, owner, reference_is_news=reference != receipt.account_reference)
        if receipt.at_bank and _bank_and_owner(receipt) != before:  # It may now look like a clerk's entry.
            unit.enqueue(matching.COMPARE_JOB, "", None, receipt=receipt.id)
    return "duplicate", receipt


def _bank_and_owner(receipt: Receipt) -> tuple[bool, str | None, str | None]:
    return receipt.at_bank, receipt.customer_id, receipt.order_id


def merge_by_clerk(unit: UnitOfWork, void: Receipt, kept: Receipt) -> None:
    """A typed code gives way to the provider's, whichever of the two receipts is kept."""
    entry, report = (kept, void) if kept.code_is_typed else (void, kept)
    is_mistyped = entry.code_is_typed and not report.code_is_typed
    codes_differ = matching.differ(void.network_code, kept.network_code)
    if void.merged_into or kept.merged_into or (codes_differ and not is_mistyped):
        raise Conflict("That has proved to be other money. Look at the review again.")
    if is_mistyped and typed_codes.share_an_owner(void, kept):
        kept, void = sorted((kept, void), key=lambda each: (not each.payment_id, not _paid_an_order(unit, each)))
    elif void.payment_id:
        kept, void = sorted((kept, void), key=lambda each: _least_to_undo(unit, each))
    if matching.differ(void.payment_id, kept.payment_id):
        raise Conflict(f"Receipts {kept.label} and {void.label} are for two payments, so they are not the same money.")
    if not _can_be_merged(void, kept):
        raise Conflict(f"A payout, a settlement or a reversal rests on receipt {void.label}, so it cannot be voided.")
    if is_mistyped and (codes_differ or entry.network != report.network):
        take_code_from(unit, entry, keeps_number=entry is void)
    _merge(unit, void, kept)
    allocation.review_suspense(unit, kept)
    matching.reconsider_lookalikes(unit, kept)


def merge_copies(unit: UnitOfWork, copy: Receipt, first: Receipt) -> None:
    """For money that was booked twice. Either receipt may go, so the one that has had the most effect is kept."""
    went_back = [each for receipt in (first, copy) for each in unit.reversals_of(receipt)]
    questions = (review for each in went_back for review in unit.reviews_about(each.id))
    if any((review.kind, review.status) == ("booked_twice", "open") for review in questions):
        raise Conflict(f"Money that went back for {copy.label} was booked twice too. Resolve that review first.")
    kept, void = sorted((first, copy), key=lambda each: _least_to_undo(unit, each))
    merge_by_clerk(unit, void, kept)


def _least_to_undo(unit: UnitOfWork, receipt: Receipt) -> tuple[bool, bool, bool, str]:
    """Sorts the receipt that should be kept first."""
    return (
        not _paid_an_order(unit, receipt),
        not (receipt.payment_id or receipt.payout_id or receipt.settlement_id),
        not (receipt.reversed_minor or unit.open_refunds_of(receipt.id)),
        receipt.id,
    )


def place_entry(unit: UnitOfWork, entry: Receipt, connection_id: str | None, network: str | None) -> None:
    """A receipt has proved to be money that this connection holds, even if it was entered as cash."""
    reported, entered = accounts.provider(connection_id), accounts.provider(entry.connection_id)
    debit, credit = (reported, entered) if entry.direction == "in" else (entered, reported)
    unit.post(debit, credit, entry.amount, "deposit", entry)
    unit.change(entry, connection_id=connection_id, network=network)


def move_entry(unit: UnitOfWork, entry: Receipt, connection_id: str | None, network: str | None) -> None:
    """A provider's word on where a clerk's entry landed. What was booked there only because of the entry goes too."""
    entered_id = entry.connection_id
    if entered_id != connection_id:
        fee = Money(entry.fee_minor, entry.currency)
        unit.post(accounts.provider(entered_id), accounts.FEES, fee, "fee", entry)
        unit.post(accounts.FEES, accounts.provider(connection_id), fee, "fee", entry)
        for reversal in unit.reversals_of(entry):
            is_unreported = reversal.on_clerks_word and len(unit.keys_of(reversal)) == 1
            if is_unreported and entered_id and reversal.connection_id == entered_id:
                place_entry(unit, reversal, connection_id, reversal.network)
    place_entry(unit, entry, connection_id, network)


def take_code_from(unit: UnitOfWork, receipt: Receipt, *, keeps_number: bool = False) -> None:
    """Undoes a wrong join or a typing slip. The receipt waits for its own code again."""
    unit.audit(receipt, None, "code disproved", receipt.network_code)
    unit.release_key(receipt.leg, f"{receipt.network}:{receipt.network_code}")
    unit.change(receipt, network_code=None, code_is_typed=False, number=receipt.number if keeps_number else None)


def add_fee_row(unit: UnitOfWork, receipt: Receipt, fee: Movement) -> Outcome:
    before = receipt.fee_minor
    learn_fee(unit, receipt, fee.amount.minor)
    return "booked" if before == 0 else "duplicate" if before == fee.amount.minor else "differs"


def _claim_keys(unit: UnitOfWork, receipt: Receipt, money: Movement) -> None:
    for key in money.keys:
        if not unit.receipt_under(money.key_leg, key):
            unit.claim_key(receipt, money.key_leg, key)
            unit.close_reviews(key, "booked", "concern")  # Such as a dispute, now lost.
            unit.close_reviews(
                matching.parked_subject(money.key_leg, key), "confirmed"
            )  # What was parked waits no more.
    if money.network_code and receipt.lacks_code:
        unit.change(receipt, network_code=money.network_code, number=money.number)


def _add_details(unit: UnitOfWork, receipt: Receipt, news: Movement | Receipt) -> None:
    unit.change(receipt, **{name: getattr(news, name) for name in _DETAILS if getattr(receipt, name) is None})
    unit.change(receipt, at_bank=receipt.at_bank or news.at_bank)
    if news.roughly_timed:
        return
    if news.occurred_at:
        start, end = matching.span(news, unit.now)
        is_undated = receipt.occurred_at == receipt.created_at  # No notice has given its time so far.
        if receipt.roughly_timed or is_undated or end - start < receipt.occurred_until - receipt.occurred_at:
            unit.change(receipt, occurred_at=start, occurred_until=end)
    unit.change(receipt, roughly_timed=False)


def _charge_fee(unit: UnitOfWork, receipt: Receipt, money: Movement) -> None:
    if money.leg == "fee":
        return
    learn_fee(unit, receipt, money.fee_minor)
    for key in money.keys:
        # A statement runs newest first, so a fee's row can come before the row that it was charged on.
        early = unit.receipt_under("fee", key)
        if early and early.leg == "fee" and matching.fee_parent(unit, [key], early.shortcode) is receipt:
            unit.post(accounts.provider(early.connection_id), accounts.FEES, early.amount, "merged", early)
            _void(unit, early, receipt)
            learn_fee(unit, receipt, early.amount_minor)


def learn_fee(unit: UnitOfWork, receipt: Receipt, fee_minor: int) -> None:
    """Of two fees the higher is booked, so that the order of notices, and their repeats, make no difference."""
    lower, higher = (Money(minor, receipt.currency) for minor in sorted((receipt.fee_minor, fee_minor)))
    if lower.minor and lower != higher:
        summary = f"Notices give the fee on receipt {receipt.label} as {lower} and as {higher}. The higher is booked."
        unit.review_receipt(receipt, "amount_differs", summary, f"fee {lower.minor} {higher.minor}")
    more = Money(higher.minor - receipt.fee_minor, receipt.currency)
    unit.post(accounts.FEES, accounts.provider(receipt.connection_id), more, "fee", receipt)
    unit.change(receipt, fee_minor=higher.minor)


def _paid_an_order(unit: UnitOfWork, receipt: Receipt) -> bool:
    """Even if a refund has that money reserved."""
    orders = (unit.find(Order, account.order_id) for account in unit.balances(receipt))
    return any(order and receipt.id in order.receipts for order in orders)


def void_entry(unit: UnitOfWork, receipt: Receipt, why: str) -> None:
    """For money that never moved. Its keys are free again, in case it does."""
    if receipt.reversed_minor or receipt.settlement_id or unit.open_refunds_of(receipt.id):
        raise Conflict(f"Money has gone back against receipt {receipt.label}, so it cannot be voided.")
    _undo_entries(unit, receipt, "voided")
    for claimed in unit.keys_of(receipt):
        unit.release_key(claimed.leg, claimed.key)
    unit.audit(receipt, None, "note", why)
    _void(unit, receipt, receipt)


def _can_be_merged(void: Receipt, kept: Receipt) -> bool:
    """A payment, a refund and most reversals can pass to the receipt that is kept. A payout or a settlement cannot."""
    if void.payout_id or void.settlement_id:
        return False
    return void.leg == "in" or not void.reversed_minor or (kept.leg == "out" and not kept.reversed_minor)


def _undo_entries(unit: UnitOfWork, void: Receipt, memo: str) -> None:
    source = accounts.provider(void.connection_id)
    if void.leg == "in":
        amounts.withdraw(unit, void, memo)
        returned_minor = unit.balances(void)[accounts.RETURNS]
        unit.post(accounts.RETURNS, source, Money(returned_minor, void.currency), memo, void)
        # What went back beyond its worth was the fee that the payer had added.
        surcharge_minor = void.amount_minor - max(returned_minor, void.worth_minor)
        unit.post(accounts.FEES, source, Money(surcharge_minor, void.currency), memo, void)
    elif void.direction == "out":
        unit.post(source, _SPENT_ON[void.leg], void.amount, memo, void)
    else:
        unit.post(accounts.PAYOUTS, source, void.amount, memo, void)
    unit.post(source, accounts.FEES, Money(void.fee_minor, void.currency), memo, void)


def _merge(unit: UnitOfWork, void: Receipt, kept: Receipt) -> None:
    """Two receipts proved to be one. A compensating entry takes the second out of the books."""
    refunds = payout_states.release_for_merge(unit, void, kept)
    _undo_entries(unit, void, "merged")
    if kept.leg == "in" and kept.on_clerks_word and not void.on_clerks_word:
        move_entry(unit, kept, void.connection_id, void.network or kept.network)
        unit.change(kept, on_clerks_word=False)
    elif kept.is_keyless_entry:
        place_entry(unit, kept, void.connection_id, void.network)
    if void.code_is_typed and kept.network_code is None:
        unit.change(kept, code_is_typed=True)
    learn_fee(unit, kept, void.fee_minor)
    _void(unit, void, kept)
    reversals.untie(unit, void)
    _add_details(unit, kept, void)
    if void.payment_id and not kept.payment_id:
        owner = owners.of_payment(unit, unit.get(Payment, void.payment_id), proven=True)
        allocation.reconsider(unit, kept, owner, reference_is_news=False)
    if void.reversed_minor:
        _move_reversals(unit, void, kept)
    for refund in refunds:
        unit.change(refund, refund_of=kept.id)
        payout_states.reserve(unit, refund)
    for review in unit.reviews_about(kept.id):
        if review.status == "open" and review.key == "booked twice" and review.summary.endswith(_BOOKED_TWICE):
            unit.resolve(review, "merged")


def _move_reversals(unit: UnitOfWork, void: Receipt, kept: Receipt) -> None:
    theirs = unit.reversals_of(void)
    if sum(each.amount_minor - each.reversed_minor for each in theirs if not each.merged_into) != void.reversed_minor:
        raise NotLoaded(f"reversals of {void.id}")  # One was booked while we waited for the receipt's lock.
    for reversal in theirs:
        unit.change(reversal, reverses_id=kept.id)
    unit.change(kept, reversed_minor=kept.reversed_minor + void.reversed_minor)
    unit.change(void, reversed_minor=0)
    unit.emit("receipt.reversed", kept)
    reversals.take_back(unit, kept)
    payout_states.reverse(unit, kept)


def _void(unit: UnitOfWork, void: Receipt, kept: Receipt) -> None:
    unit.change(void, merged_into=kept.id, code_is_typed=False)
    unit.audit(void, None, "voided", None if kept is void else f"the same money as {kept.id}")
    unit.move_keys(void, kept)
    unit.close_reviews(void.id, "voided")
    for review in unit.lookalike_reviews(void):
        if (review.kind, review.status, review.receipt_id) == ("booked_twice", "open", kept.id):
            unit.resolve(review, "voided")
        elif (review.kind, review.status) == ("booked_twice", "open"):  # A third copy is now a copy of the kept one.
            unit.change(review, lookalike_id=kept.id)
    unit.emit("receipt.voided", void)
    matching.reconsider_lookalikes(unit, void)
