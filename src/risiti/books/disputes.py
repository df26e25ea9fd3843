"""A dispute is a review while it is open, a reversal once it is lost, and money back if it is won after that.

Providers report its state, again and again and in any order. What that means depends on what is booked already.
"""

from dataclasses import replace
from datetime import datetime
from itertools import count, takewhile

from risiti.books.arrival import Arrival
from risiti.books.folio import Folio
from risiti.books.model import Receipt, Review
from risiti.books.sameness import waiting_as
from risiti.rails.notice import Concern, Dispute, Doubt, Movement

_ENTERED_BY_HAND = Doubt("contradiction", "A dispute was won back, but a person may have entered that money by hand.")


def keys_of(dispute: Dispute) -> set[str]:
    """Enough to load the disputed payment with all its reversals."""
    return {dispute.key, _win_key(dispute.key), *dispute.loss.reverses}


def review_subjects(dispute: Dispute) -> set[str]:
    """Of a loss or a win that waits for a person."""
    return {waiting_as("reversal", dispute.key), waiting_as("return", _win_key(dispute.key))}


def follow(folio: Folio, arrival: Arrival, dispute: Dispute) -> Arrival:
    """Closes the review of a dispute that is decided. Returns the notice as the money or the concern that it means."""
    doubt, loss = arrival.notice.doubt, _last_loss(folio, dispute)
    says: Movement | Concern | None = None
    if dispute.state == "open":
        # A webhook can be a late copy. If the dispute really is open again, the next pull says so.
        if arrival.route != "webhook" or not (loss or _won_at(folio, dispute)):
            says = Concern(dispute.key, dispute.summary, dispute.loss.amount)
    elif doubt:
        says = dispute.loss if dispute.state == "lost" else None
    elif dispute.state == "lost":
        says = _lost(folio, dispute, loss)
    elif (says := _won(folio, dispute, loss)) and _was_dismissed(folio, says):
        doubt = _ENTERED_BY_HAND
    return replace(arrival, notice=replace(arrival.notice, says=says, doubt=doubt))


def _lost(folio: Folio, dispute: Dispute, loss: Receipt | None) -> Movement | None:
    won_at = _won_at(folio, dispute)
    if won_at and dispute.decided_at and dispute.decided_at <= won_at:
        return None
    folio.settle_reviews(dispute.key, "lost", "concern")
    keys = _loss_keys(folio, dispute)
    if loss and not loss.reversed_minor:
        return replace(dispute.loss, keys=(keys[-1],))
    # A loss after a win is new money out, however like the first loss it looks.
    stands_alone = dispute.loss.stands_alone or loss is not None
    return replace(dispute.loss, keys=(_loss_key(dispute, len(keys) + 1),), stands_alone=stands_alone)


def _won(folio: Folio, dispute: Dispute, loss: Receipt | None) -> Movement | None:
    if loss and dispute.decided_at and dispute.decided_at < loss.occurred_at:
        return None
    _note_win(folio, dispute)
    if loss is None or loss.reversed_minor:
        return None
    key = _loss_keys(folio, dispute)[-1]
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


def _note_win(folio: Folio, dispute: Dispute) -> None:
    """The review bears the provider's time of the decision, by which an older report is known to be stale."""
    waiting = [each for each in folio.filed(Review, dispute.key) if each.status == "open"]
    folio.settle_reviews(dispute.key, "won")
    won_at = _won_at(folio, dispute)
    if dispute.decided_at is None or (not waiting and won_at and dispute.decided_at <= won_at):
        return
    if not waiting:  # The win is the first that we hear of the dispute.
        summary = f"Dispute {dispute.loss.number} over {dispute.loss.amount} was won."
        waiting = [folio.add(Review, "rev", kind="concern", subject=dispute.key, summary=summary)]
        folio.resolve(waiting[0], "won")
    for review in waiting:
        folio.change(review, resolved_at=dispute.decided_at)


def _won_at(folio: Folio, dispute: Dispute) -> datetime | None:
    wins = (each.resolved_at for each in folio.filed(Review, dispute.key) if each.resolution == "won")
    return max(filter(None, wins), default=None)


def _was_dismissed(folio: Folio, win: Movement) -> bool:
    """Such a review asked a person to correct the books, before a win was booked by itself."""
    return any(each.resolution == "dismiss" for each in folio.filed(Review, win.keys[0]))


def _last_loss(folio: Folio, dispute: Dispute) -> Receipt | None:
    keys = _loss_keys(folio, dispute)
    return folio.receipt_under("reversal", keys[-1]) if keys else None


def _loss_keys(folio: Folio, dispute: Dispute) -> list[str]:
    """Of the losses that are booked. A dispute goes through stages, and can be lost again after it was won."""
    keys = (_loss_key(dispute, number) for number in count(1))
    return list(takewhile(lambda key: folio.receipt_under("reversal", key), keys))


def _loss_key(dispute: Dispute, number: int) -> str:
    return dispute.key if number == 1 else f"{dispute.key}/{number}"


def _win_key(loss_key: str) -> str:
    return f"{loss_key}/won"
