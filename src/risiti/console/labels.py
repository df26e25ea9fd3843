"""What the console calls the names that the engine stores."""

ROLES = {"owner": "Owner", "clerk": "Clerk", "viewer": "Read-only"}

# A status, as its label and the tone of its badge.
STATUSES = {
    "pending": ("Waiting", "neutral"),
    "processing": ("In progress", "info"),
    "completed": ("Paid", "good"),
    "paid": ("Paid", "good"),
    "failed": ("Failed", "bad"),
    "cancelled": ("Cancelled", "neutral"),
    "abandoned": ("No answer", "neutral"),
    "held": ("On hold", "warn"),
    "reversed": ("Reversed", "warn"),
    "active": ("Active", "good"),
    "expired": ("Expired", "bad"),
    "waiting": ("Waiting", "neutral"),
    "running": ("In progress", "info"),
    "done": ("Done", "good"),
    "dead": ("Gave up", "bad"),
    "grace": ("In grace", "warn"),
    "suspended": ("Suspended", "warn"),
    "sent": ("Sent", "good"),
    "withheld": ("Withheld", "warn"),
    "in_transit": ("In transit", "info"),
    "short": ("Short", "warn"),
    "arrived": ("Arrived", "good"),
    "uncertain": ("May have been sent", "warn"),
}

ROUTES = {
    "webhook": "Reported by {source}",
    "query": "We asked {source}, and it answered",
    "listing": "Found in {source}'s list of transactions",
    "file": "Found in an uploaded statement",
    "staff": "Entered by {source}",
}

# What became of a notice, as its badge, that badge's tone, and a sentence.
OUTCOMES = {
    "booked": ("Booked", "good", ""),
    "duplicate": ("Duplicate", "neutral", "The same money, so it was not counted again."),
    "differs": ("Amount differs", "warn", "The same money with another amount. Nothing more was counted."),
    "parked": ("Held for review", "warn", "Not counted until a person decides."),
    "earlier": ("Before your books", "neutral", "It belongs to the system that you used before."),
    "applied": ("No money moved", "neutral", ""),
    "noted": ("No change", "neutral", ""),
    "unreadable": ("Could not be read", "bad", "It is kept, and waits in review."),
}

# A group of ledger lines, by the memo of its first.
MEMOS = {
    "credit paid out": "Taken from the customer's credit",
    "credit came back": "Returned to the customer's credit",
    "period": "Credit spent on the subscription",
    "period returned": "Credit returned by the subscription",
    "reserved": "Money set aside to send",
    "released": "Money no longer set aside",
    "reassigned": "Money moved to another owner",
    "reversed": "Money taken back",
    "corrected": "Amount corrected",
    "bank match": "Matched with a settlement",
    "unmatched from settlement": "No longer matched with a settlement",
    "surplus": "What was over went to another order",
    "paid from credit": "Credit spent on an order",
    "credit returned": "Credit returned by an order",
}

JOBS = {
    "webhook.deliver": "Webhook to your system",
    "message.send": "Message to the customer",
    "message.receipt": "Writing the customer's receipt",
    "message.reminder": "Writing to a subscriber",
    "mikrotik.check": "Checking a router again",
    "mikrotik.secret": "Updating the login on a router",
    "radius.audit": "Comparing internet logins with subscriptions",
    "radius.login": "Updating the internet login",
    "radius.session": "Telling the router",
    "radius.sweep": "Checking all internet logins",
    "subscription.settle": "Applying it to the subscription",
    "subscription.wake": "Checking a subscription's end date",
    "bulk_action.apply": "Acting on a selection of subscribers",
    "payment.poll": "Asking the provider for the result",
    "virtual_account.finish": "Asking the provider about a customer's bank account",
    "payment.recheck": "Asking again, in case it is paid late",
    "order.close_reviews": "Closing the reviews of a paid order",
    "payout.send": "Sending the money",
    "notice.verify": "Confirming a report with the provider",
    "connection.pull": "Hourly check against the provider",
    "settlement.check": "Finding the payments that a settlement covered",
    "settlement.watch": "Hourly check of settlements that do not add up",
    "settlement.pull": "Fetching the payments that a settlement lists",
    "settlement.match": "Looking for a settlement at the bank",
    "settlement.release": "Giving back a payment that was taken for a settlement",
    "connection.find_gaps": "Looking for a missed payment",
    "connection.pull_gap": "Fetching a missed payment",
    "balance.read": "Hourly reading of the provider's balance",
    "balance.ask": "Asking the provider for its balance",
    "lookup.follow": "Asking the provider about a code",
    "bill.send": "Sending an invoice",
    "bill.follow": "Telling Bill Manager about an order",
    "bill.renew": "Checking a subscription's next bill",
}

REVIEWS = {
    "unmatched": "Whose money is this?",
    "payment_held": "This money could not settle its request",
    "lookalike": "Is this the same money twice?",
    "booked_twice": "This money was booked twice",
    "amount_differs": "Two reports give different amounts",
    "owner_differs": "Two owners are named",
    "negative_balance": "A customer owes money",
    "unreadable": "A report could not be read",
    "unverified_sender": "Did this really come from the provider?",
    "foreign_account": "This was paid to another account",
    "test_money": "This is test money",
    "contradiction": "A report contradicts itself",
    "maybe_earlier": "Did your earlier system already count this?",
    "concern": "Something needs a look",
    "stray_reversal": "A reversal of money that we never saw",
    "payout_unknown": "Was this payout paid?",
    "payout_repeat": "Is this the payout that already left?",
    "payout_unchecked": "Was this payout paid before the restore?",
    "missing_at_provider": "The provider does not list this money",
    "statement_differs": "A statement disagrees with the books",
    "reconciliation_gap": "Some time could not be checked",
}

DECISIONS = {
    "confirm": "It is real: book it",
    "same_money": "It is the same money",
    "not_the_same": "It is other money: book it",
    "paid": "It was paid",
    "not_paid": "It was not paid",
    "send": "It is a new payout: send it",
    "cancel": "Do not send it",
    "use_other_amount": "The other amount is right: book it",
    "dismiss": "Dismiss",
}

HELD = {
    "too_little": "Less came than was owed.",
    "wrong_currency": "The money came in another currency.",
    "order_closed": "The order was already paid or cancelled.",
    "reversed": "The money has been reversed.",
}

LEGS = {"in": "Received", "out": "Sent", "fee": "Fee", "reversal": "Reversal"}


def from_name(name: str) -> str:
    return name.replace("_", " ").replace(".", " ").capitalize()


def status(name: str) -> tuple[str, str]:
    return STATUSES.get(name, (from_name(name), "neutral"))
