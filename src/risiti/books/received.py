"""What goes into `Books.record`, and what comes out."""

import hashlib
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Literal

from risiti.infra.audit import Actor
from risiti.rails.notice import Notice
from risiti.tenants.connection import Connection

ALWAYS = datetime.min.replace(tzinfo=UTC)

NoticeRoute = Literal["webhook", "query", "listing", "file", "staff"]
Outcome = Literal[
    "booked",  # it made a receipt, or sent a settlement on its way
    "duplicate",  # its money had a receipt already
    "differs",  # its money had a receipt already, of another amount
    "parked",  # it waits in review, uncredited
    "earlier",  # from before `books_from`
    "applied",  # it ended an attempt without money
    "noted",  # it changed nothing
    "unreadable",
]


@dataclass(frozen=True, slots=True, kw_only=True)
class ReceivedNotice:
    """A notice, and how it reached us."""

    notice: Notice
    actor: Actor
    route: NoticeRoute
    connection_id: str | None
    topic: str | None = None
    attempt_id: str | None = None
    """The payment or payout that the URL, or our own query, proves it to be about."""
    since: datetime | None = None
    """Stands in for the connection's `books_from`."""
    customer_id: str | None = None
    order_id: str | None = None
    """With `customer_id`, the owner that a clerk gave for it."""
    same_as: str | None = None
    """A clerk's word that it is this receipt's money."""
    settlement_id: str | None = None
    """The settlement or top-up whose other side this row of a statement has been found to be."""
    rerun: bool = False

    @property
    def digest(self) -> str:
        """Names a notice by its bytes, for when it offers no key."""
        named = f"{self.connection_id} {self.attempt_id} {self.topic} ".encode(errors="replace")
        return "body:" + hashlib.sha256(named + self.notice.body).hexdigest()[:32]


def answer(connection: Connection, notice: Notice, attempt_id: str | None) -> ReceivedNotice:
    """What a provider said when we asked about an attempt or a hint."""
    return ReceivedNotice(
        notice=connection.rail.redacted(notice),
        actor=Actor(connection.tenant.id, connection.provider),
        route="query",
        connection_id=connection.id,
        attempt_id=attempt_id,
        since=connection.books_from or ALWAYS,  # As the webhook that it stands in for would have been booked.
    )


@dataclass(frozen=True, slots=True)
class NoticeResult:
    notice_id: str
    outcome: Outcome
    receipt_id: str | None = None
    subject_id: str | None = None
    """The payment, payout or look-up of ours that it proved to be about."""
    is_own_money: bool = False
    """Its receipt is the bank's side of a settlement or a top-up."""
    payee: str | None = None
    """For an enquiry: whom the account reference names, if anyone."""
    customer_id: str | None = None
    order_reference: str | None = None
    """With `customer_id`, the receipt's owner."""
