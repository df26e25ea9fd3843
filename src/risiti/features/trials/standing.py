"""How each step stands, in words: what it will do, what it waits for, or why it failed. Pure."""

from datetime import timedelta
from typing import Any

from risiti.books.model import Payment, Payout
from risiti.features.trials.model import PAYMENTS, Outcome, StepStatus, TrialStepView, name_of
from risiti.features.trials.observing import Booked, Observed
from risiti.features.trials.replay import webhook_of
from risiti.rails.exchanges import StepName
from risiti.rails.facts import Tried, about
from risiti.rails.notice import Unreadable

CALLBACK_WAIT = timedelta(minutes=2)  # From when a query found the money.
_SLOW = timedelta(minutes=2)
_NEED_THE_PAYMENT = "query", "pull", "refund"
MEND = "A change of credentials ends this trial, so start another after one."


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
    if payment and _went_unanswered(observed, step, payment):
        return _of_unanswered(observed, step)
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
    title = name_of(observed.connection.rail)
    return {"simulator": "the simulator", "sandbox": f"{title}'s sandbox", "live": title}[observed.trial.against]


def intention(observed: Observed, step: StepName) -> str:
    plan, other = observed.trial.plan, name_of_other_side(observed)
    amount = f"{plan.sum_of(step)}{' of real money' if observed.trial.against == 'live' else ''}"
    asks = {
        "prompt": f"Prompts {plan.phone} for {amount}",
        "checkout": f"Opens a checkout for {amount}",
        "deposit": f"Gives you a new account reference under which to pay {amount}",
    }[plan.way]
    to = ", ".join(plan.payout.model_dump(exclude_none=True).values()) if plan.payout else ""
    return {
        "check": "Checks the credentials, and that callbacks can reach the server. It moves no money.",
        "payment": f"{asks}. It is booked as a sale, with no order and no customer.",
        "decline": f"{asks}, which you then refuse to pay.",
        "query": f"Asks {other} how those payments ended. It moves no money.",
        "pull": f"Looks for the payment in the list that {other} keeps. It moves no money.",
        "refund": f"Sends the payment's {amount} back to whoever paid it.",
        "payout": f"Sends {amount} to {to}. The provider may add its fee.",
    }[step]


def _went_unanswered(observed: Observed, step: StepName, payment: Payment) -> bool:
    """An outcome is also unknown while its request is on the way, and once an accepted one is abandoned."""
    if observed.trial.plan.way == "deposit" or not payment.outcome_unknown or payment.checkout_url:
        return False
    if not payment.is_open:
        return not payment.provider_reference
    return bool(observed.trial.progress_of(step).public_url) or observed.now - payment.created_at > _SLOW


def _of_unanswered(observed: Observed, step: StepName) -> Outcome:
    statuses = [each.status for each in observed.seen.calls(step=step) if each.status >= 500]
    said = f"No clear answer came from {name_of_other_side(observed)}{f' (HTTP {statuses[0]})' if statuses else ''}"
    if observed.trial.plan.way == "checkout":
        return _is("failed", f"{said}, so there is no checkout to pay. It is safe to try again in a few minutes.")
    return _is(
        "failed",
        f"{said}, so a prompt may or may not be on its way. Wait two minutes.",
        f"If one comes, {'approve' if step == 'payment' else 'cancel'} it, and this step goes on.",
        "If none comes, try again. That sends a new prompt, so pay no more than one.",
    )


def in_review(booked: Booked | None) -> str:
    return "It has an open review, which you settle in the console." if booked and booked.reviews else ""


def _of_payment(observed: Observed, payment: Payment) -> Outcome:
    if doubt := _doubt(observed):
        status: StepStatus = "waiting" if payment.is_open else "failed"  # A query may yet show more of the facts.
        return _is(status, "Its callback came, but waits in review, as every customer's would.", doubt)
    booked = observed.booked.get(payment.id)
    if booked and booked.amount != payment.amount:
        said = f"{booked.amount} came, and not the {payment.amount} that was asked for."
        return _is("failed", said, in_review(booked), "Try again with the exact sum.")
    if payment.status == "completed":
        return _of_callback(observed, payment)
    if payment.status == "held":
        why = str(payment.held_because).replace("_", " ")
        return _is("failed", f"Money came, but it does not settle {payment.amount} ({why}).", in_review(booked))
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
    old = [str(it.code) for _, it in observed.attempts if isinstance(it, Payment) and it is not payment]
    is_new = f" This reference is new, and replaces {', '.join(old)}." if old else ""
    return {
        "prompt": f"Approve the prompt for {payment.amount} on {payment.phone}.",
        "checkout": f"Open the checkout, and pay {payment.amount}.",
        "deposit": f"Pay exactly {payment.amount} into {account}, with the account reference {payment.code}.{is_new}",
    }[observed.trial.plan.way]


def _of_callback(observed: Observed, payment: Payment) -> Outcome:
    booked = f"{payment.amount} was paid and booked"
    is_early = not _refusals(observed) and observed.now < (payment.completed_at or observed.now) + CALLBACK_WAIT
    number = observed.connection.rail.credentials.business_number()
    if _was_called_back(observed, observed.seen.payment):
        if observed.was_heard_at_own_url or not number:
            return _is("passed", f"{booked}, and its callback reached this server.")
        place = f"{'till' if number.is_till else 'paybill'} {number.number}"
        if is_early:
            return _is("waiting", f"{booked}. Waiting up to two minutes for it to be reported as a payment to {place}.")
        return _is(
            "failed",
            f"{booked}, but only the prompt's own callback came. Nothing shows that a customer who pays {place}",
            "without a prompt would be heard.",
            _about_own_url(observed),
            f"Then pay a small sum to {place} by hand. This step passes once that is reported.",
        )
    if is_early:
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
    if observed.trial.plan.way == "prompt" and rail.registration != "by_hand":  # The prompt carried its own URL.
        sent_to = observed.trial.progress_of("payment").public_url or rail.context.settings.public_url
        where = f"It was to be sent to {sent_to}. Check that this leads to `risiti serve` from the internet."
    else:
        where = _about_own_url(observed)
    unmarked = " If the money is in review, its reference was not read." if observed.trial.plan.way == "deposit" else ""
    return f"No callback about it has reached this server. {where}{unmarked}"


def _about_own_url(observed: Observed) -> str:
    rail = observed.connection.rail
    public_url = rail.context.settings.public_url
    if rail.registration == "by_call" and observed.registration != "registered":
        return how_to_register(observed)
    if rail.registration == "by_call":
        return (
            f"The connection is registered for {public_url}. Check that this leads to `risiti serve` from the internet."
        )
    return (
        f"Check that {name_of(rail)} has the connection's webhook URL, which now starts with {public_url}, "
        "and that this leads to `risiti serve` from the internet."
    )


def how_to_register(observed: Observed) -> str:
    state = "was registered for another address or account" if observed.registration == "outdated" else ""
    return (
        f"The connection {state or 'has not been registered from here'}. "
        f"Run `risiti connection register {observed.connection.id}`."
    )


def _of_decline(observed: Observed, payment: Payment) -> Outcome:
    if payment.has_money:
        paid = observed.booked[payment.id].amount if payment.id in observed.booked else payment.amount
        return _is("failed", f"It was reported as paid, and {paid} is booked. If you paid it, try again.")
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
    if payout.outcome_unknown:
        return _is("waiting", f"{what} has had no answer from {other} yet. Risiti will ask. Do not send it yourself.")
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
    kind = str(failure.get("class"))
    return f"{lead.get(kind, f'It could not be put through {other}')}: {_words(failure)} {what_to_do(kind)}"


def what_to_do(failure_class: str) -> str:
    if failure_class == "config":
        return f"Mend that, and try again. {MEND}"
    if failure_class == "decline":
        return "Try again, or skip this step."
    return "The trouble is most likely the provider's. Try again in a few minutes, and ask them if it lasts."
