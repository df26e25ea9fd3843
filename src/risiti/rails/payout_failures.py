"""A failure as a payout shows it. Rails word theirs for a payer, and class any unknown refusal as `config`."""

import re
from dataclasses import replace

from risiti.rails.calls import ASK_THE_SELLER, NOT_CONFIRMED, TRY_LATER
from risiti.rails.notice import Failure

_FOR_THE_SENDER = {
    ASK_THE_SELLER: "The provider refused to send the money.",
    TRY_LATER: "The provider was not available, so the money was not sent.",
    NOT_CONFIRMED: "It is not known yet whether the money was sent. Do not send it again.",
}
_WRONG_DESTINATION = "The provider does not know that destination. Check its number, and its bank or network."

# Providers refuse a destination in free text, such as "Unknown bank code" or "Invalid PartyB".
_PART = r"(bank|branch|account.number|account details|beneficiary|recipient|destination|phone|msisdn|partyb)"
_BLAMES_DESTINATION = re.compile(
    rf"(unknown|invalid|incorrect|unsupported) {_PART}|{_PART}(.code)? (is )?(invalid|not found|not valid)"
    r"|resolve (the )?account|account resolve",
    re.IGNORECASE,
)
_OUR_SIDE = re.compile(r"source|sender", re.IGNORECASE)


def for_sender(failure: Failure) -> Failure:
    said = failure.detail or ""
    if failure.kind == "config" and _BLAMES_DESTINATION.search(said) and not _OUR_SIDE.search(said):
        return replace(failure, kind="decline", message=_WRONG_DESTINATION)
    return replace(failure, message=_FOR_THE_SENDER.get(failure.message, failure.message))
