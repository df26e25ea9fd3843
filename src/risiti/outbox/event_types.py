"""Every type of event, and when it is sent. No other can be published, so users may listen for only these."""

from typing import Annotated

from pydantic import AfterValidator, Field

EVENT_TYPES = {
    "order.paid": "The order is paid in full. It comes once for each order: fulfil on this.",
    "order.reversed": "The money that paid it went back, or its receipt was voided or moved.",
    "order.cancelled": "You cancelled the order.",
    "order.reopened": "A correction showed that it was paid, or reversed, by mistake.",
    "order.paid_again": "An order that was reopened is now paid.",
    "payment.completed": "Its money is booked. This can follow any of the payment's other events.",
    "payment.failed": "The payment was declined or refused. Its `failure` says why.",
    "payment.cancelled": "You cancelled or replaced the payment.",
    "payment.abandoned": "Nobody paid in time.",
    "payment.held": "Money came that cannot complete it. `held_because` says why.",
    "payout.completed": "The money of a payout or a refund left.",
    "payout.failed": "A payout or a refund was not sent. Its `failure` says why.",
    "payout.reversed": "The money of a payout or a refund came back.",
    "payout.needs_otp": "The provider wants a one-time password before it sends the money.",
    "receipt.recorded": "Money moved, in or out. It comes once for each receipt.",
    "receipt.assigned": "Its money left suspense or went to another owner, or its amount was corrected.",
    "receipt.reversed": "Some or all of it went back. This is the original, with `reversed_minor`.",
    "receipt.voided": "It proved to be the same money as `merged_into`, or was a clerk's mistake.",
    "receipt.settled": "A receipt's money has bought what it can of a customer's subscriptions.",
    "settlement.sent": "A settlement or a top-up is on its way.",
    "settlement.arrived": "A settlement or a top-up arrived.",
    "settlement.short": "Less arrived than should have.",
    "settlement.unmatched": "It had arrived, and is in transit again.",
    "settlement.withheld": "The provider is holding it back.",
    "settlement.failed": "The provider's transfer failed.",
    "settlement.voided": "It was a mistake, and its entries are undone.",
    "virtual_account.opened": "A customer's bank account can be paid into.",
    "virtual_account.closed": "A customer's bank account can no longer be paid into.",
    "review.opened": "A person must decide something.",
    "adjustment.created": "A person changed a customer's credit.",
    "subscription.created": "The subscription was made.",
    "subscription.changed": "It was changed, or its end moved to make up for a wait to be restored.",
    "subscription.extended": "Time was bought or given.",
    "subscription.shortened": "Time was taken back.",
    "subscription.reminder": "One of its plan's reminder times has come.",
    "subscription.overdue": "Its grace began.",
    "subscription.expired": "Its service ended.",
    "subscription.suspended": "The subscription was suspended.",
    "subscription.resumed": "It is no longer suspended or cancelled.",
    "subscription.cancelled": "The subscription was cancelled.",
    "subscription.cut_off": "Its login was shut out, since it has expired.",
    "subscription.access_changed": "What its login may do has perhaps changed.",
    "subscription.corrected": "What a wrong clock did to it was undone.",
    "subscription.due_changed": "The sum that renews it changed, with the price or the credit.",
    "cutoffs.confirmed": "Expired logins are cut off from now on.",
    "cutoffs.paused": "No login is cut off until a person confirms.",
    "connection.breaker_opened": "Its provider keeps failing, so new payments are refused for a while.",
    "connection.misconfigured": "The provider refused its credentials or its set-up.",
    "connection.sends_halted": "The initiator's password was refused. Change the credentials to go on.",
    "connection.changed": "Its credentials or its `base_url` changed, and so perhaps where money goes.",
    "pay_page.changed": "The pay page takes money through a connection that it did not use before.",
    "second_factor.changed": "Something happened to a staff member's two-step sign-in.",
    "router.unreachable": "A RADIUS router stopped answering.",
    "router.recovered": "A RADIUS router answers again.",
    "mikrotik_router.unreachable": "A MikroTik router stopped answering.",
    "mikrotik_router.recovered": "A MikroTik router answers again.",
    "radius_database.unreachable": "A RADIUS database stopped answering.",
    "radius_database.recovered": "A RADIUS database answers again.",
}
SUBSCRIPTION_EVENTS = [each for each in EVENT_TYPES if each.startswith("subscription.")]


def _known(typed: str) -> str:
    if typed in EVENT_TYPES:
        return typed
    # The nearest spelling can mean the opposite, as payment.cancelled does for payment.success, so all are offered.
    subject = typed.partition(".")[0].lower()
    subject = "payout" if subject == "refund" else subject  # A refund's events are a payout's.
    if family := [each for each in EVENT_TYPES if each.startswith(f"{subject}.")]:
        raise ValueError(f"is not an event type. Choose from {', '.join(family)}.")
    subjects = dict.fromkeys(each.partition(".")[0] for each in EVENT_TYPES)
    raise ValueError(f"is not an event type. The part before the dot must be one of {', '.join(subjects)}.")


EventType = Annotated[str, AfterValidator(_known), Field(json_schema_extra={"enum": [*EVENT_TYPES]})]
