"""A dispute is a review while it is open, a reversal once it is lost, and money back if it is won after that.

Providers report its state, again and again and in any order. What that means depends on what is booked already.
"""

from dataclasses import replace
from datetime import datetime
from itertools import count, takewhile

from risiti.books.model import Receipt, Review
from risiti.books.received import ReceivedNotice
from risiti.books.rules.matching import parked_subject
from risiti.books.rules.unit_of_work import ONCE, UnitOfWork
from risiti.rails.notice import Concern, Dispute, Doubt, Movement

_ENTERED_BY_HAND = Doubt("contradiction", "A dispute was won back, but a person may have entered that money by hand.")


def keys_of(dispute: Dispute) -> set[str]:
    """Enough to load the disputed payment with all its reversals."""
    return {dispute.key, _win_key(dispute.key), *dispute.loss.reverses}


def review_subjects(dispute: Dispute) -> set[str]:
    """Of a loss or a win that waits for a person."""
    return {parked_subject("reversal", dispute.key), parked_subject("return", _win_key(dispute.key))}


def follow(unit: UnitOfWork, received: ReceivedNotice, dispute: Dispute) -> ReceivedNotice:
    """Closes the review of a dispute that is decided. Returns the notice as the money or the concern that it means."""
    doubt, loss = received.notice.doubt, _last_loss(unit, dispute)
    says: Movement | Concern | None = None
    if dispute.state == "open":
        # A webhook can be a late copy. If the dispute really is open again, the next pull says so.
        if received.route != "webhook" or not (loss or _won_at(unit, dispute)):
            says = Concern(dispute.key, dispute.summary, dispute.loss.amount)
    elif doubt:
        says = dispute.loss if dispute.state == "lost" else None
    elif dispute.state == "lost":
        says = _lost(unit, dispute, loss)
    elif (says := _won(unit, dispute, loss)) and _was_dismissed(unit, says):
        doubt = _ENTERED_BY_HAND
    return replace(received, notice=replace(received.notice, says=says, doubt=doubt))


def _lost(unit: UnitOfWork, dispute: Dispute, loss: Receipt | None) -> Movement | None:
    won_at = _won_at(unit, dispute)
    if won_at and dispute.decided_at and dispute.decided_at <= won_at:
        return None
    unit.close_reviews(dispute.key, "lost", "concern")
    keys = _loss_keys(unit, dispute)
    if loss and not loss.reversed_minor:
        return replace(dispute.loss, keys=(keys[-1],))
    # A loss after a win is new money out, however like the first loss it looks.
    stands_alone = dispute.loss.stands_alone or loss is not None
    return replace(dispute.loss, keys=(_loss_key(dispute, len(keys) + 1),), stands_alone=stands_alone)


def _won(unit: UnitOfWork, dispute: Dispute, loss: Receipt | None) -> Movement | None:
    if loss and dispute.decided_at and dispute.decided_at < loss.occurred_at:
        return None
    _note_win(unit, dispute)
    if loss is None or loss.reversed_minor:
        return None
    key = _loss_keys(unit, dispute)[-1]
    return Movement(
        leg="reversal",
        keys=(_win_key(key),),
        amount=loss.amount,
        number=dispute.loss.number,
        occurred_at=dispute.decided_at,
        reverses=(key,),
        reverses_leg="reversal",
        stands_alone=True,
    )


def _note_win(unit: UnitOfWork, dispute: Dispute) -> None:
    """The review bears the provider's time of the decision, by which an older report is known to be stale."""
    waiting = [each for each in unit.reviews_about(dispute.key) if each.status == "open"]
    unit.close_reviews(dispute.key, "won")
    won_at = _won_at(unit, dispute)
    if dispute.decided_at is None or (not waiting and won_at and dispute.decided_at <= won_at):
        return
    if not waiting:  # The win is the first that we hear of the dispute.
        summary = f"Dispute {dispute.loss.number} over {dispute.loss.amount} was won."
        waiting = [unit.add(Review, "rev", kind="concern", subject=dispute.key, summary=summary)]
        unit.resolve(waiting[0], "won")
    for review in waiting:
        unit.change(review, resolved_at=dispute.decided_at)


def _won_at(unit: UnitOfWork, dispute: Dispute) -> datetime | None:
    wins = (each.resolved_at for each in unit.reviews_about(dispute.key) if each.resolution == "won")
    return max(filter(None, wins), default=None)


def _was_dismissed(unit: UnitOfWork, win: Movement) -> bool:
    """Such a review asked a person to correct the books, before a win was booked by itself."""
    return any(each.resolution == "dismiss" for each in unit.reviews_about(win.keys[0]))


def _last_loss(unit: UnitOfWork, dispute: Dispute) -> Receipt | None:
    keys = _loss_keys(unit, dispute)
    return unit.receipt_under("reversal", keys[-1]) if keys else None


def _loss_keys(unit: UnitOfWork, dispute: Dispute) -> list[str]:
    """Of the losses that are booked. A dispute goes through stages, and can be lost again after it was won."""
    keys = (_loss_key(dispute, number) for number in count(1))
    return list(takewhile(lambda key: unit.receipt_under("reversal", key), keys))


def _loss_key(dispute: Dispute, number: int) -> str:
    return dispute.key if number == 1 else f"{dispute.key}/{number}"


def _win_key(loss_key: str) -> str:
    return f"{loss_key}/won"


def stage_of(unit: UnitOfWork, subject: str) -> str:
    """The key for a concern's review. A dispute that opens again after a win is a new question."""
    wins = sum(each.resolution == "won" for each in unit.reviews_about(subject))
    return f"after {wins} won" if wins else ONCE
