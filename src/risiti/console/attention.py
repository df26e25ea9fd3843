"""The list of what needs attention, as `attention.html` shows it."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass

from risiti.console.request import ConsoleRequest
from risiti.features.operations import attention
from risiti.tenants import evidence
from risiti.tenants.attention import Item


@dataclass(frozen=True, slots=True)
class Needs:
    items: list[Item]
    proven: Collection[str] = ()
    """The outside parts that have worked."""

    def about(self, subject_id: str) -> list[Item]:
        return [item for item in self.items if item.subject == subject_id]


async def needs(request: ConsoleRequest) -> Needs:
    db, tenant_id = request.db, request.tenant.id
    return Needs(await attention.of_tenant(db, tenant_id, request.now), await evidence.proven(db, tenant_id))


async def needs_of_customers(request: ConsoleRequest, ids: Sequence[str]) -> Needs:
    return Needs(await attention.of_customers(request.db, request.tenant.id, request.now, ids))
