"""The earlier system's routers. One that cannot be added is named, and stops nothing."""

from collections.abc import Collection, Sequence

from risiti.common.fields import parse
from risiti.engine import Engine
from risiti.errors import Invalid
from risiti.features.access import routers
from risiti.features.access.routers import NewRouter
from risiti.features.takeover.model import OldRouter, Remark
from risiti.features.takeover.planning import Decision
from risiti.infra.net import guard
from risiti.tenants.keys import Caller


async def choose(
    engine: Engine, caller: Caller, theirs: Sequence[OldRouter], decision: Decision, driven: Collection[str]
) -> None:
    """Adds to the decision those that ask RADIUS, and that Risiti lacks. `driven` are those without RADIUS."""
    query = "SELECT address, host(nas_address) AS nas_address FROM routers WHERE tenant_id = $1"
    known = {address for row in await engine.db.fetch(query, caller.tenant.id) for address in row.values()}
    for old in (each for each in theirs if each.address not in known):
        if old.name.lower() in driven or old.address.lower() in driven:
            continue
        if old.user is not None:
            why = "Add this router yourself if Risiti is to drive it, since you must confirm its certificate."
        elif driven:
            why = "This router asks RADIUS, which Risiti is not set up to use."
        else:
            try:
                values = old.model_dump(include={"name", "address", "port", "secret"}) | {"nas_address": old.address}
                form = parse(NewRouter, values)
                await guard.vet_host("address", form.address, caller.tenant.may_reach(engine.settings))
            except Invalid as error:
                field, problem = error.problems[0]
                why = f"Risiti will not reach this router: its {field.replace('_', ' ')} {problem}"
            else:
                known.add(old.address)
                decision.new_routers.append(form)
                decision.report.routers.append(f"{old.name} ({old.address}:{old.port})")
                continue
        decision.report.notes.append(Remark(subject=f"{old.name} ({old.address})", text=why))


async def add(engine: Engine, caller: Caller, decision: Decision) -> None:
    for form in decision.new_routers:
        await routers.create(engine, caller, form)
