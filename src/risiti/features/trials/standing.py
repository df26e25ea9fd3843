"""How each step stands, in words: what it will do, what it waits for, or why it failed. Pure."""

from datetime import timedelta
from typing import Any

from risiti.books.model import Payment, Payout
from risiti.features.trials.model import PAYMENTS, Outcome, StepStatus, TrialStepView
from risiti.features.trials.observing import Observed
from risiti.features.trials.replay import webhook_of
from risiti.rails.exchanges import StepName
from risiti.rails.facts import Tried, about
from risiti.rails.notice import Unreadable

CALLBACK_WAIT = timedelta(minutes=2)  # From when a query found the money.
_SLOW = timedelta(minutes=2)
_NEED_THE_PAYMENT = "query", "pull", "refund"


def of_step(observed: Observed, step: StepName) -> TrialStepView:
    progress, amount = observed.trial.progress_of(step), observed.trial.plan.sum_of(step)
    payment, payout = observed.payments.get(step), observed.payouts.get(step)
    outcome = progress.outcome or _outcome(observed, step, payment, payout)
    is_waiting, subject = outcome.status == "waiting", payment or payout
    return TrialStepView(
        name=step,
        status=outcome.status,
        attempt=progress.attempt,
        intention=intention(observed, step),
        message=outcome.message,
        amount_minor=amount.minor if amount else None,
        subject=subject.id if subject else None,
        checkout_url=payment.checkout_url if payment and is_waiting and not payment.has_money else None,
        needs_otp=bool(payout and is_waiting and payout.needs_otp),
    )


def _outcome(observed: Observed, step: StepName, payment: Payment | None, payout: Payout | None) -> Outcome:
    if payout:
        return _of_payout(observed, payout)
    if payment and not payment.is_unsent:
        return (_of_payment if step == "payment" else _of_decline)(observed, payment)
    if (
        step in _NEED_THE_PAYMENT
        and not observed.receipt_id
        and of_step(observed, "payment").status in ("failed", "skipped")
    ):
        return _is("skipped", "It needs the payment, which was not made.")
    return _is("to_do", intention(observed, step))


def _is(status: StepStatus, *sentences: str) -> Outcome:
    return Outcome(status=status, message=" ".join(filter(None, sentences)))


def name_of_other_side(observed: Observed) -> str:
    title = observed.connection.rail.title
    return {"simulator": "the simulator", "sandbox": f"{title}'s sandbox", "live": title}[observed.trial.against]


def intention(observed: Observed, step: StepName) -> str:
    plan, other = observed.trial.plan, name_of_other_side(observed)
    amount = f"{plan.sum_of(step)}{' of real money' if observed.trial.against == 'live' else ''}"
    asks = {
        "prompt": f"Prompts {plan.phone} for {amount}",
        "checkout": f"Opens a checkout for {amount}",
        "deposit": f"Gives you an account reference under which to pay {amount}",
    }[plan.way]
    to = ", ".join(plan.payout.model_dump(exclude_none=True).values()) if plan.payout else ""
    return {
        "check": "Checks the credentials and this server's address. It moves no money.",
        "payment": f"{asks}. It is booked as a sale, with no order and no customer.",
        "decline": f"{asks}, which you then refuse to pay.",
        "query": f"Asks {other} how those payments ended. It moves no money.",
        "pull": f"Looks for the payment in the list that {other} keeps. It moves no money.",
        "refund": f"Sends the payment's {amount} back to whoever paid it.",
        "payout": f"Sends {amount} to {to}. The provider may add its fee.",
    }[step]


def _of_payment(observed: Observed, payment: Payment) -> Outcome:
    if doubt := _doubt(observed):
        status: StepStatus = "waiting" if payment.is_open else "failed"  # A query may yet show more of the facts.
        return _is(status, "Its callback came, but waits in review, as every customer's would.", doubt)
    if payment.status == "completed":
        return _of_callback(observed, payment)
    if payment.status == "held":
        why = str(payment.held_because).replace("_", " ")
        return _is("failed", f"Money came, but it does not settle {payment.amount} ({why}). It is in review.")
    if payment.is_open:
        earlier = f"The last try failed: {_words(payment.failure)}" if payment.failure else ""
        is_slow = observed.now - payment.created_at > _SLOW or _refusals(observed)
        hint = f"If you have paid: {_why_no_callback(observed)}" if is_slow else ""
        return _is("waiting", _how_to_pay(observed, payment), earlier, hint)
    if payment.failure:
        return _is("failed", _cause(observed, payment.failure))
    if payment.status == "abandoned" and (payment.outcome_unknown or observed.trial.plan.way == "deposit"):
        return _is("failed", "Nothing was heard of the payment. If you did pay:", _why_no_callback(observed))
    return _is("failed", "The payment was cancelled." if payment.status == "cancelled" else "Nobody paid in time.")


def _doubt(observed: Observed) -> str | None:
    """A callback is acknowledged even if it is not believed, and a query may then have completed the payment."""
    for callback in about(observed.seen.payment, observed.seen.callbacks()):
        notice = observed.connection.rail.read_or_keep(webhook_of(callback))
        if callback.ok and notice.doubt:
            return notice.doubt.summary
        if callback.ok and isinstance(notice.says, Unreadable):
            return f"It could not be read: {notice.says.reason}."
    return None


def _how_to_pay(observed: Observed, payment: Payment) -> str:
    credentials = observed.connection.rail.credentials
    number = credentials.business_number()
    account = f"paybill {number.number}" if number else f"account {credentials.account()}"
    return {
        "prompt": f"Approve the prompt for {payment.amount} on {payment.phone}.",
        "checkout": f"Open the checkout, and pay {payment.amount}.",
        "deposit": f"Pay exactly {payment.amount} into {account}, with the account reference {payment.code}.",
    }[observed.trial.plan.way]


def _of_callback(observed: Observed, payment: Payment) -> Outcome:
    booked = f"{payment.amount} was paid and booked"
    if _was_called_back(observed, observed.seen.payment):
        return _is("passed", f"{booked}, and its callback reached this server.")
    if not _refusals(observed) and observed.now < (payment.completed_at or observed.now) + CALLBACK_WAIT:
        return _is("waiting", f"{booked}, found by a query. Waiting up to two minutes for its callback.")
    why = _why_no_callback(observed)
    if observed.connection.rail.needs_notices:
        return _is("failed", f"{booked}, but only because Risiti asked.", why)
    return _is("passed", f"{booked}, found by a query. This rail works without callbacks, but more slowly.", why)


def _was_called_back(observed: Observed, tried: Tried | None) -> bool:
    return any(each.ok for each in about(tried, observed.seen.callbacks()))


def _refusals(observed: Observed) -> list[str]:
    return [each.our_body for each in observed.seen.callbacks() if not each.ok and each.step in PAYMENTS]


def _why_no_callback(observed: Observed) -> str:
    rail = observed.connection.rail
    if refusals := _refusals(observed):
        return f"A callback came and was refused. {refusals[-1]} Check the secret that the connection has for them."
    remedy = {
        "by_call": "Register the connection, and check",
        "by_hand": f"Give {rail.title} the connection's webhook URL, and check",
        "not_needed": "Check",
    }[rail.registration]
    unmarked = " If the money is in review, its reference was not read." if observed.trial.plan.way == "deposit" else ""
    return (
        f"No callback about it has reached this server. {remedy} that `risiti serve` is running, and that "
        f"{rail.context.settings.public_url} leads to it from the internet.{unmarked}"
    )


def _of_decline(observed: Observed, payment: Payment) -> Outcome:
    if payment.has_money:
        return _is("failed", f"It was reported as paid, and {payment.amount} is booked. If you paid it, try again.")
    if payment.failure and payment.failure["class"] == "decline":
        return _is("passed", f'It was read as a decline. A payer would be told: "{payment.failure["message"]}"')
    if payment.is_open and observed.trial.plan.way == "prompt":
        return _is("waiting", f"Cancel the prompt for {payment.amount} on {payment.phone}. Do not pay it.")
    if payment.is_open:
        return _is("waiting", "Open the checkout and make it fail, as with a card that is frozen or has no money.")
    if payment.failure:
        return _is("failed", "It was not read as the payer's decline.", _cause(observed, payment.failure))
    return _is("failed", "No decline was reported before the payment ended.")


def _of_payout(observed: Observed, payout: Payout) -> Outcome:
    other, what = name_of_other_side(observed), f"The {payout.kind} of {payout.amount}"
    if payout.status == "completed":
        return _is("passed", f"{what} was paid and booked. Check that it arrived.")
    if payout.status == "reversed":
        return _is("failed", f"{what} was paid, and then came back.")
    if payout.status == "failed":
        return _is("failed", f"{what} failed, and no money left.", _cause(observed, payout.failure or {}))
    if payout.needs_otp:
        return _is("waiting", f"{what} waits for the one-time password that {other} has sent to the account's holder.")
    if not payout.sends:
        stuck = (
            "Is `risiti serve` running, and are payouts on hold?" if observed.now - payout.created_at > _SLOW else ""
        )
        return _is("waiting", f"{what} is about to be sent.", stuck)
    slow = (
        "Some take days. If you skip this step, it still goes through."
        if observed.now - payout.created_at > _SLOW
        else ""
    )
    return _is("waiting", f"{what} was sent. Waiting for {other} to confirm it.", slow)


def _words(failure: dict[str, Any]) -> str:
    said = str(failure.get("detail") or failure.get("message") or "No reason was given").rstrip(".")
    return f"{said} (code `{failure['code']}`)." if failure.get("code") else f"{said}."


def _cause(observed: Observed, failure: dict[str, Any]) -> str:
    other = name_of_other_side(observed)
    lead = {"decline": "It was declined", "config": f"The set-up was refused by {other}"}
    return f"{lead.get(str(failure.get('class')), f'It could not be put through {other}')}: {_words(failure)}"
