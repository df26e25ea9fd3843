"""A payout that waits for its one-time password. Either a password releases it or a person cancels it, never both.

Each password is counted in a commit before it leaves, and only the provider's refusal takes it off the count. So a
cancellation finds every password that may have been accepted, and a password finds any cancellation.
"""

from datetime import datetime

from risiti.books.model import Payout
from risiti.books.rules import payout_states
from risiti.books.rules.unit_of_work import UnitOfWork
from risiti.errors import Conflict
from risiti.rails.notice import Failure

CANCELLED = Failure("decline", "cancelled", "The payout was cancelled while it waited for its one-time password.")


def require_waiting(payout: Payout) -> None:
    if not payout.needs_otp:
        raise Conflict(f"Payout {payout.id} is not waiting for a one-time password.")


def about_to_give(unit: UnitOfWork, payout: Payout) -> None:
    require_waiting(payout)
    unit.audit(payout, None, "password given")
    unit.change(payout, otps_given=payout.otps_given + 1, last_otp_at=unit.now)


def not_taken(unit: UnitOfWork, payout: Payout) -> None:
    unit.audit(payout, None, "password not taken")
    unit.change(payout, otps_given=payout.otps_given - 1)


def cancel(unit: UnitOfWork, payout: Payout, answered_until: datetime | None) -> None:
    """`answered_until` is set if the provider was just asked: its answer allows for any password given before then."""
    if answered_until is None:
        # After a restore, the outcome is unknown because a password may have been given and forgotten.
        may_be_released = payout.otps_given > 0 or payout.outcome_unknown
    else:
        may_be_released = payout.otps_given > 0 and (payout.last_otp_at or unit.now) > answered_until
    if may_be_released:
        raise Conflict(
            f"A password may have released payout {payout.id}, and the provider has not yet ruled that out. "
            "Try again in a few minutes.",
            code="otp-unanswered",
        )
    payout_states.fail(unit, payout, CANCELLED)
