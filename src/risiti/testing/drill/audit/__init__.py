"""Compares the simulators' records with the books. It reads the tables itself, and uses none of the engine's rules."""

from collections.abc import Collection

from risiti.testing.drill.audit import fulfilment, money, owners, payments, payouts, reviews
from risiti.testing.drill.business import TENANTS, Business
from risiti.testing.drill.findings import Findings
from risiti.testing.drill.site import Site

_STORED = "SELECT sha256(body) FROM notices WHERE route IN ('webhook', 'query')"


async def audit(
    site: Site, businesses: list[Business], acknowledged: set[bytes], review_kinds: Collection[str] = ()
) -> Findings:
    """Reviews of `review_kinds` are left to the parts that cause them, in tenants of their own."""
    findings, everyones = Findings(), {business: money.Movements(business) for business in businesses}
    for business, movements in everyones.items():
        waiting = await reviews.open_in(site, business)
        await money.trace(site, business, everyones, findings)
        money.count(movements, waiting, findings)
        await money.check_balances(site, business, movements, findings)
        await owners.check(site, business, movements, waiting, findings)
        await fulfilment.check(site, business, movements, findings)
        await payments.check(site, business, findings)
        await payouts.check(site, business, movements, waiting, findings)
        waiting.count_the_rest(() if business.name in TENANTS else review_kinds, findings)
        for refusal in business.refusals:
            findings.refused.add(f"{business.name}: {refusal}")
    for digest in acknowledged.difference(digest for (digest,) in await site.rows(_STORED)):
        findings.forgotten.add(f"the callback with SHA-256 {digest.hex()}")
    return findings
