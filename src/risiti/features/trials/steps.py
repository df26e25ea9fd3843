"""Doing each step, through the features that any payment, pull or payout goes through."""

from collections.abc import Awaitable, Callable
from ipaddress import ip_address

from yarl import URL

from risiti.books.model import Payment
from risiti.common.money import Money
from risiti.engine import Engine
from risiti.features.connections import checkup, serving
from risiti.features.intake import intake
from risiti.features.payments import deposits, poll
from risiti.features.payments.start import NewPayment, attempt_of, collector, start_payment
from risiti.features.payouts.start import NewPayout, NewRefund, start_payout, start_refund
from risiti.features.reconciliation import pulls
from risiti.features.trials import standing
from risiti.features.trials.model import Outcome, Trial, name_of
from risiti.features.trials.observing import Observed, observe
from risiti.infra.net import guard
from risiti.outbox import failures
from risiti.rails.calls import ProviderError
from risiti.rails.exchanges import StepName
from risiti.rails.facts import about
from risiti.rails.listing import Lists
from risiti.rails.notice import Movement, Notice, Paid
from risiti.tenants.keys import Caller

_LABEL = "Risiti trial"


def _metadata(trial: Trial) -> dict[str, str]:
    return {"risiti_trial": trial.id}


async def _check(engine: Engine, caller: Caller, observed: Observed, _: StepName) -> Outcome:
    connection, name = observed.connection, name_of(observed.connection.rail)
    findings = (await checkup.check(engine, caller, connection.id)).findings
    # An earlier payment's failure may have been mended since, which is what the next step finds out.
    problems = [each.message for each in findings if not each.ok and each.name not in ("last_payment", "notices")]
    if problems:
        problems.append(f"If the provider is down, try again in a few minutes. {standing.MEND}")
    notes = [each.message for each in findings if each.ok]
    if observed.trial.against == "simulator":
        notes = [f"The simulator, and not {name}, found nothing wrong."]
    if why := await _why_no_callback_would_come(observed):
        (problems if connection.rail.needs_notices else notes).append(why)
    if await failures.no_worker_since(engine.db, engine.clock.now(), if_never=connection.created_at):
        problems.append("No worker is running, so nothing would be asked about or sent. Start `risiti serve`.")
    if observed.registration in ("unregistered", "outdated") and not observed.was_heard_at_own_url:
        if connection.rail.registration == "by_call":
            problems.append(
                f"{standing.how_to_register(observed)} Until then, a payment made without a prompt is not heard. "
                f"If {name} was given its URL in another way, pay a small sum by hand, and try again."
            )
        else:
            notes.append(f"Nothing has come to the webhook URL yet. The payment will show whether {name} has it.")
    return Outcome(status="failed" if problems else "passed", message=" ".join(problems or notes))


async def _why_no_callback_would_come(observed: Observed) -> str | None:
    ours = observed.connection.rail.context.settings.public_url
    remedy = "Set RISITI_PUBLIC_URL to the server's public https address, for `risiti serve` and for this command."
    if observed.trial.against != "simulator" and not _may_be_public(ours):
        return f"No provider can call back to {ours}. {remedy}"
    try:
        servers = await serving.servers_public_url(observed.connection)
    except serving.NotReached as error:
        # Some networks do not let a machine reach its own public address, though a provider can.
        if observed.was_heard_at_own_url or any(each.ok for each in observed.seen.callbacks()):
            return None
        return f"No server of this installation answers at {ours} ({error}). Start `risiti serve`. {remedy}"
    return None if servers == ours else f"The server has {servers} as its address, and this trial has {ours}. {remedy}"


def _may_be_public(url: str) -> bool:
    host = URL(url).host or ""
    try:
        return guard.is_public(str(ip_address(host)))
    except ValueError:
        return "." in host and not host.endswith((".local", ".localhost", ".internal"))


async def _ask_for_money(engine: Engine, caller: Caller, observed: Observed, step: StepName) -> None:
    """With no order and no customer, the money is a sale. It pays for nothing, and no `order.paid` is sent."""
    trial, plan = observed.trial, observed.trial.plan
    await engine.connections.until_every_node_knows(trial.created_at)
    if plan.way == "deposit":
        amount = Money(plan.amount_minor, plan.currency)
        await deposits.expect(engine, caller.actor, observed.connection, amount, trial.keyed(step), _metadata(trial))
        return
    form = NewPayment(
        connection=trial.connection_id,
        description=_LABEL,
        metadata=_metadata(trial),
        **plan.model_dump(include={"amount_minor", "currency", "phone", "network", "email"}),
    )
    await start_payment(engine, caller, form, trial.keyed(step))


async def _query(engine: Engine, _: Caller, observed: Observed, __: StepName) -> Outcome:
    connection = observed.connection
    asked = {
        step: it for step, it in observed.payments.items() if it.provider_reference and poll.can_ask(connection, it)
    }
    if "payment" not in asked:
        why = f"{connection.rail.title} answers no queries, so a lost callback is made good only by a statement."
        return Outcome(status="skipped", message=why)
    for step, payment in asked.items():
        await pulls.wait_turn(engine, connection)
        try:
            notices = await collector(connection).query(attempt_of(connection, payment))
        except ProviderError as error:
            return _unanswered("The query was not answered", error)
        await intake.record_answers(engine, connection, notices, payment.id)
        if problem := _disagreement(payment, notices):
            return Outcome(status="failed", message=f"Asked about the {step}, the provider {problem}.")
    return Outcome(status="passed", message="The answers agree with the books, so a lost callback would be made good.")


def _unanswered(what: str, error: ProviderError) -> Outcome:
    message = f"{what}: {str(error).rstrip('.')}. {standing.what_to_do(error.failure.kind)}"
    return Outcome(status="failed", message=message)


def _disagreement(payment: Payment, notices: list[Notice]) -> str | None:
    money = [each.says for each in notices if isinstance(each.says, Movement | Paid)]
    if bool(money) != payment.has_money:
        return "says that it was paid" if money else "does not say that it was paid"
    paid = [each for each in money if isinstance(each, Movement) and each.leg == "in"]
    sums = [Money(each.amount.minor - each.surcharge_minor, each.amount.currency) for each in paid]
    if payment.status == "completed" and (other := next((each for each in sums if each != payment.amount), None)):
        return f"gives {other}, and not {payment.amount}"
    return None


async def _pull(engine: Engine, _: Caller, observed: Observed, __: StepName) -> Outcome:
    connection = observed.connection
    try:
        report = await pulls.from_then_on(engine, connection, observed.payments["payment"].created_at)
    except ProviderError as error:
        return _unanswered("The list could not be had", error)
    if report.unreadable.count or report.differs.count:
        return Outcome(
            status="failed", message="Some rows are unreadable, or differ from the books. They are in review."
        )
    seen = (await observe(engine, observed.trial, connection)).seen
    if report.matched.count and about(seen.payment, seen.calls(step="pull")):
        return Outcome(status="passed", message="The payment is in the list, and was not booked a second time.")
    if observed.trial.against == "sandbox" and not report.rows:
        why = "The list is empty. Some sandboxes, such as Daraja's, are reported to list nothing, so try the pull live."
        return Outcome(status="skipped", message=why)
    if isinstance(connection.rail, Lists) and not connection.rail.lists_everything:
        return Outcome(
            status="skipped", message="The list lacks the payment, but this provider does not list them all."
        )
    return Outcome(
        status="failed",
        message="The payment is not in the list. A list can lag, so try again in a few minutes. "
        "If it stays out, pulls will not find a payment whose callback was lost.",
    )


async def _refund(engine: Engine, caller: Caller, observed: Observed, step: StepName) -> None:
    trial = observed.trial
    form = NewRefund(
        receipt=str(observed.receipt_id), amount_minor=trial.plan.amount_minor, reason=_LABEL, metadata=_metadata(trial)
    )
    await start_refund(engine, caller, form, trial.keyed(step))


async def _pay_out(engine: Engine, caller: Caller, observed: Observed, step: StepName) -> None:
    trial, plan = observed.trial, observed.trial.plan
    terms = {"amount_minor": plan.payout_minor, "currency": plan.currency, "destination": plan.payout}
    form = NewPayout.model_validate(
        terms | {"connection": trial.connection_id, "reason": _LABEL, "metadata": _metadata(trial)}
    )
    await start_payout(engine, caller, form, trial.keyed(step))


DOING: dict[StepName, Callable[[Engine, Caller, Observed, StepName], Awaitable[Outcome | None]]] = {
    "check": _check,
    "payment": _ask_for_money,
    "decline": _ask_for_money,
    "query": _query,
    "pull": _pull,
    "refund": _refund,
    "payout": _pay_out,
}
"""One that moves money gives no outcome. The books say how it stands."""
