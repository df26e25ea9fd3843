"""A tenant's open reviews. One shows only that a person was asked, and never that the question was needed."""

from collections import defaultdict
from collections.abc import Collection, Iterable

from risiti.infra.db import Row
from risiti.testing.drill.business import Business
from risiti.testing.drill.findings import Findings
from risiti.testing.drill.site import Site


class Reviews:
    def __init__(self, business: Business, rows: Iterable[Row]) -> None:
        self._business = business
        self._unexplained = {row["id"]: row for row in rows}
        self._about: defaultdict[str, list[str]] = defaultdict(list)
        for id, row in self._unexplained.items():
            # The subject is the id of a receipt or a payout, or a key that ends in the number of parked money.
            self._about[row["subject"].rpartition(":")[2]].append(id)

    def explain_one(self, *subjects: str) -> bool:
        """False if there is none about any of these. One question is enough, so a second stays unexplained."""
        return any(self._unexplained.pop(id, None) for subject in subjects for id in self._about.get(subject, ()))

    def count_the_rest(self, left_to_parts: Collection[str], findings: Findings) -> None:
        for row in self._unexplained.values():
            if row["kind"] not in left_to_parts:
                findings.needless_reviews.add(f'{self._business.name} is asked for no reason: "{row["summary"]}"')


async def open_in(site: Site, business: Business) -> Reviews:
    query = "SELECT id, kind, subject, summary FROM reviews WHERE tenant_id = $1 AND status = 'open'"
    return Reviews(business, await site.rows(query, business.tenant_id))
