"""Flutterwave has no result codes, only free text. The first row whose words appear in it applies."""

from collections.abc import Sequence

from risiti.rails.notice import Failure, FailureClass

Table = Sequence[tuple[str, FailureClass, str]]

_WRONG_ACCOUNT = "The bank account could not be found. Please check its number and its bank."

CHARGES: Table = (
    ("insufficient", "decline", "There is not enough money in that account."),
    ("expired card", "decline", "That card has expired."),
    ("card expired", "decline", "That card has expired."),
    ("pin", "decline", "The PIN was wrong."),
    ("token", "decline", "The one-time password was wrong."),
    ("otp", "decline", "The one-time password was wrong."),
    ("limit", "decline", "This is over the limit that your bank allows."),
    ("restricted", "decline", "Your bank does not allow this payment on that card."),
    ("not permitted", "decline", "Your bank does not allow this payment on that card."),
    ("timed out", "decline", "The payment was not approved in time."),
    ("", "decline", "The payment was declined. Please try again, or pay another way."),
)
TRANSFERS: Table = (
    ("insufficient", "config", "There is not enough money in the Flutterwave balance."),
    ("limit", "config", "This is over a limit on the Flutterwave account."),
    ("resolve", "decline", _WRONG_ACCOUNT),
    ("beneficiary", "decline", _WRONG_ACCOUNT),
    ("blacklisted", "decline", "Flutterwave does not send money to that account."),
    ("", "decline", "The transfer failed."),
)


def failure(table: Table, said: str | None) -> Failure:
    kind, message = next((kind, message) for words, kind, message in table if words in (said or "").lower())
    return Failure(kind, said or "failed", message, said)
