"""What the forms for routers, databases and passwords have in common."""

from typing import Annotated, Any

from pydantic import Field, StringConstraints

from risiti.common.fields import Form
from risiti.errors import Conflict, Invalid
from risiti.infra.db import Row, Sql, one

# A name or an address, and so no connection string, socket path or list of hosts.
Host = Annotated[str, StringConstraints(strip_whitespace=True, max_length=253, pattern=r"^[A-Za-z0-9._:-]+$")]
Port = Annotated[int, Field(ge=1, le=65535)]
Secret = Annotated[str, StringConstraints(min_length=1, max_length=200, pattern=r"^[^\x00-\x1f\x7f]*$")]


def changes_in(form: Form) -> dict[str, Any]:
    changes = form.model_dump(exclude_unset=True)
    for name, value in changes.items():
        if value is None:
            raise Invalid(name, "may not be null.")
    return changes


async def require_unchanged(tx: Sql, noun: str, table: str, was: Row) -> None:
    """Vetting a change calls the network, so it runs without the row's lock. Every save seals the password anew."""
    locked = await one(tx, noun, table, was["tenant_id"], was["id"], "FOR NO KEY UPDATE")
    if (locked["sealed"], locked["enabled"]) != (was["sealed"], was["enabled"]):
        raise Conflict(f"Someone else has just changed the {noun}. Try again.")
