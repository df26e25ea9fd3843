"""All that `risiti verify` recomputes."""

from risiti.books import verify as books
from risiti.books.verify import Result
from risiti.db import Database
from risiti.subscriptions import invariants as subscriptions


async def verify(db: Database) -> list[Result]:
    return await books.verify(db, books.INVARIANTS | subscriptions.INVARIANTS)
