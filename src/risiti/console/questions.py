"""What a person is told before they switch off, replace or duplicate a piece of the set-up."""

from collections.abc import Collection, Sequence

from risiti.books.model import reference_key
from risiti.books.views import CustomerView
from risiti.common.counts import counted
from risiti.console import labels, words
from risiti.console.confirming import Question
from risiti.console.request import ConsoleRequest
from risiti.features.access import routers
from risiti.features.corrections import dependents
from risiti.features.customers.customers import CustomerChange
from risiti.features.messages import channels
from risiti.features.reconciliation.statements import mappings
from risiti.features.subscriptions import plans
from risiti.features.webhooks import endpoints
from risiti.outbox import jobs
from risiti.tenants import keys, staff
from risiti.tenants.connection import Connection


def _disable(name: str, *consequences: str | None) -> Question:
    said = [*filter(None, consequences), "You can enable it again."]
    return Question(f"Disable {name}?", "Yes, disable it", said, is_harmful=True)


def change_customer(customer: CustomerView, change: CustomerChange) -> Question | None:
    """None unless it changes how they can pay."""
    old, new, said = customer.account_number, change.account_number, []
    if new and reference_key(new) != reference_key(old):
        said.append(f"Money paid to {old} will no longer reach them by that number. Tell them to pay to {new}.")
    if not change.enabled:
        said.append("They can no longer use the pay page, or be sent a payment request.")
        said.append("Their subscriptions go on, and money that still comes for them is theirs.")
    return Question(f"Change the account of {customer.name}?", "Yes, change it", said) if said else None


async def disable_plan(request: ConsoleRequest, id: str) -> Question:
    plan = await plans.get(request.db, request.tenant.id, id)
    count = await dependents.subscriptions_to(request.db, request.tenant.id, id)
    return _disable(
        f"the plan {plan.name}",
        "Nobody new can subscribe to it, or change to it.",
        f"It has {counted(count, 'subscription')}." + (" Each stays on it, and goes on renewing." if count else ""),
    )


async def disable_connection(request: ConsoleRequest, id: str) -> Question:
    view = await request.engine.connections.view(request.tenant, id)
    found = await dependents.of_connection(request.db, request.tenant.id, id, request.now)
    return _disable(
        view.name,
        "Nobody can be asked to pay through it, from here, the pay page or your programs. "
        f"It had {counted(found.recent_requests, 'payment request')} in the last {dependents.RECENT.days} days.",
        "No payout or refund can be sent through it.",
        f"{_unsent(found)} will wait unsent, and fail when a day old." if found.unsent else None,
        "Money that the provider reports is still booked, but Risiti stops looking for any that it fails to report.",
    )


async def enable_connection(request: ConsoleRequest, id: str) -> Question | None:
    """None unless it would send money."""
    found = await dependents.of_connection(request.db, request.tenant.id, id, request.now)
    said = f"{_unsent(found)} will be sent now. Cancel any that is no longer wanted first."
    return Question("Enable the connection?", "Yes, enable it", [said], is_harmful=True) if found.unsent else None


def _unsent(found: dependents.OfConnection) -> str:
    return f"{counted(found.unsent_payouts, 'waiting payout')} of {' and '.join(map(str, found.unsent))}"


def replace_credentials(name: str, fields: Collection[str]) -> Question:
    said = (
        "The change applies at once, and an old secret cannot be shown or brought back.",
        "With a wrong value, payments and payouts can fail and notices be refused. Run the check afterwards.",
    )
    facts = [("Changes", ", ".join(map(words.label, fields)))] if fields else []
    return Question(f"Change the credentials of {name}?", "Yes, change them", said, facts)


def connect_again(earlier: Sequence[Connection]) -> Question:
    names = " and ".join(each.name + ("" if each.enabled else " (disabled)") for each in earlier)
    said = (
        f"You have connected this account already, as {names}. To change its credentials, do so there.",
        "A payment that both report is booked once, but your figures are split between them.",
        "A provider that reports to one address will report to only one of them.",
    )
    facts = [("Account", earlier[0].rail.credentials.account())]
    return Question("Connect the same account again?", "Yes, connect it again", said, facts)


async def disable_endpoint(request: ConsoleRequest, id: str) -> Question:
    endpoint = await endpoints.get(request.db, request.tenant.id, id)
    waiting = await jobs.count_waiting(request.db, request.tenant.id, id)
    return _disable(
        "the endpoint",
        f"The program at {endpoint.url} is no longer told of anything.",
        f"{counted(waiting, 'waiting webhook')} will be given up." if waiting else "No webhook is waiting to be sent.",
        "What happens while it is disabled is not sent later.",
    )


async def replace_secret(request: ConsoleRequest, id: str) -> Question:
    endpoint = await endpoints.get(request.db, request.tenant.id, id)
    old = (
        "The old secret is lost, so the program needs the new one at once."
        if endpoint.secret_lost
        else "The old secret works for one more day. After that, a program without the new one refuses every webhook."
    )
    said = f"You get a new secret, shown once, to give to the program at {endpoint.url}.", old
    return Question("Replace the endpoint's secret?", "Yes, replace it", said)


async def disable_channel(request: ConsoleRequest, id: str) -> Question:
    channel = await channels.get(request.db, request.tenant.id, id)
    others = [each for each in await channels.in_order(request.db, request.tenant.id, request.now) if each["id"] != id]
    alike = [each["name"] for each in others if each["medium"] == channel.medium]
    medium = "SMS" if channel.medium == "sms" else "email"
    return _disable(
        channel.name,
        f"Receipts, reminders and alerts by {medium} go through {' or '.join(alike)} instead."
        if alike
        else f"You have no other {medium} channel, so no receipt, reminder or alert goes by {medium}.",
    )


async def disable_router(request: ConsoleRequest, id: str) -> Question:
    router = await routers.get(request.db, request.tenant.id, id)
    return _disable(
        router.name,
        f"The router at {router.address} is no longer told of cut-offs or changes of plan.",
        "Nobody is disconnected now. Whoever is online through it stays so, at their old speed, until they reconnect.",
    )


async def disable_database(request: ConsoleRequest, id: str) -> Question:
    logins = await dependents.logins(request.db, request.tenant.id)
    return _disable(
        "the RADIUS database",
        "Logins stop following payments. Money is still booked.",
        f"{counted(logins.shut_out, 'login')} that you have shut out will stay so, even after a payment.",
        f"{counted(logins.working, 'working login')} will not be renewed, suspended or changed there.",
    )


async def enable_database(request: ConsoleRequest, id: str) -> Question:
    logins = await dependents.logins(request.db, request.tenant.id)
    said = (
        "Every login is brought into line with its subscription at once.",
        f"{counted(logins.working, 'login')} will work, and {logins.shut_out:,} will be shut out.",
    )
    return Question("Enable the RADIUS database?", "Yes, enable it", said)


async def disable_mapping(request: ConsoleRequest, id: str) -> Question:
    mapping = await mappings.get(request.db, request.tenant.id, id)
    return _disable(f"the mapping {mapping.name}", "No statement can be read with it. What it has imported stays.")


async def disable_member(request: ConsoleRequest, id: str) -> Question:
    member = await staff.get(request.db, request.tenant.id, id)
    is_self = request.session is not None and request.session.member.id == id
    said = (
        f"{'You are' if is_self else 'They are'} signed out at once, and the password stops working.",
        "To come back takes an owner, who enables the account and makes a new link.",
    )
    facts = ("Email", member.email), ("Role", labels.ROLES[member.role])
    return Question("Disable this member of staff?", "Yes, disable them", said, facts, is_harmful=True)


async def _key(request: ConsoleRequest, id: str) -> list[tuple[str, str]]:
    key = await keys.get(request.db, request.tenant.id, id)
    return [("Key", key.name), ("Ends in", key.hint)]


async def replace_key(request: ConsoleRequest, id: str) -> Question:
    said = (
        "You get a new key with the same permissions, shown once.",
        "The old key works for one more day. After that, any program that still uses it is refused.",
    )
    return Question("Replace this key?", "Yes, replace it", said, await _key(request, id))


async def revoke_key(request: ConsoleRequest, id: str) -> Question:
    said = "Any program that uses it is refused from now on.", "This cannot be undone."
    return Question("Revoke this key?", "Yes, revoke it", said, await _key(request, id), is_harmful=True)


def start_cutoffs(waiting: int) -> Question:
    said = (
        f"{counted(waiting, 'person', 'people')} will be cut off at once.",
        "From then on, whoever's time runs out is disconnected.",
    )
    return Question("Turn cut-offs on?", "Yes, turn them on", said, is_harmful=waiting > 0)


def pause_cutoffs() -> Question:
    said = (
        "People whose time runs out stay online without paying, until you turn cut-offs on again.",
        "Whoever is cut off already stays so until they pay.",
    )
    return Question("Pause cut-offs?", "Yes, pause them", said)
