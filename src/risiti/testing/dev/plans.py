"""Changes how a tenant's simulators behave, and refuses a change that could not do what the test expects."""

from risiti.errors import Invalid
from risiti.rails.notice import Pending
from risiti.rails.safaricom_prompts import prompt_result
from risiti.testing.demo.installation import Installation
from risiti.testing.dev.tenants import Provider
from risiti.testing.sandbox.mpesa import Mpesa
from risiti.testing.sandbox.plan import Plan
from risiti.testing.sandbox.simulator import Simulator


class PlanChange(Plan):
    provider: Provider | None = None
    """Without it, every simulator's plan changes."""


async def change(installation: Installation, form: PlanChange) -> None:
    # From the database, since a test may have made connections of its own.
    query = "SELECT DISTINCT provider FROM connections WHERE tenant_id = $1"
    connected = [provider for (provider,) in await installation.engine.db.fetch(query, installation.caller.tenant.id)]
    if form.provider and form.provider not in connected:
        raise not_connected(form.provider)
    changed = [each for name, each in installation.sandbox.simulators.items() if form.provider in (None, name)]
    for simulator in changed:
        if simulator.provider in connected:
            vet_decline(simulator, "decline_code", form.decline_code)
            _vet_code(simulator, "payout_code", form.payout_code)
    for simulator in changed:
        simulator.plan = simulator.plan.model_copy(update=form.model_dump(exclude_unset=True, exclude={"provider"}))


def not_connected(provider: str) -> Invalid:
    return Invalid("provider", f"This tenant was not connected to {provider}. Add it to its `providers`.")


def vet_decline(simulator: Simulator, field: str, code: str | None) -> None:
    _vet_code(simulator, field, code)
    if code and isinstance(simulator, Mpesa) and isinstance(prompt_result(code, None), Pending):
        raise Invalid(field, "is not a code that ends an M-Pesa prompt, as 1, 1032, 1037 and 2001 do.")


def _vet_code(simulator: Simulator, field: str, code: str | None) -> None:
    try:
        if code:
            simulator.vet_failure_code(code)
    except ValueError as error:
        raise Invalid(field, str(error)) from None
