"""What Airtel's codes mean. One that is not listed here never shows that a request did nothing."""

from risiti.rails.calls import ASK_THE_SELLER
from risiti.rails.notice import Failure

_PROMPT, _PAYOUT = "DP00800001", "DP00900001"
_NOT_COMPLETED = "Airtel Money did not complete the payment."
_NOT_SENT = "Airtel Money did not make the payout."
_WRONG_PIN = "The Airtel Money PIN was wrong."
_LOW_BALANCE = "There is not enough money in the Airtel Money wallet."
_NO_WALLET = "That number has no Airtel Money wallet."

NOT_FOUND = (f"{_PROMPT}025", f"{_PAYOUT}015", "ESB000045")
IN_PROGRESS = (f"{_PROMPT}006", f"{_PAYOUT}006")
IN_DOUBT = (
    *(f"{_PROMPT}{ending}" for ending in ("000", "024")),
    *(f"{_PAYOUT}{ending}" for ending in ("000", "011", "014", "017")),
    "ESB000041",
    "ROUTER117",
)
"""Ambiguous, timed out, or a repeat of a request that stands."""

_DECLINES = {
    f"{_PROMPT}002": _WRONG_PIN,
    f"{_PROMPT}003": "The payment is over the wallet's limit.",
    f"{_PROMPT}004": "The amount is below Airtel Money's minimum.",
    f"{_PROMPT}005": "The request was not answered in time.",
    f"{_PROMPT}007": _LOW_BALANCE,
    f"{_PROMPT}008": "The payment was refused.",
    f"{_PROMPT}009": _NOT_COMPLETED,
    f"{_PROMPT}029": "The request expired before it was answered.",
    # These shorter codes are seen live, and their endings mean other things than the long ones'.
    "DP008001021": _LOW_BALANCE,
    "DP008001023": _WRONG_PIN,
    f"{_PAYOUT}004": "The amount is outside what Airtel Money sends.",
    f"{_PAYOUT}005": _NOT_SENT,
    f"{_PAYOUT}012": _NO_WALLET,
    "ESB000011": "Airtel Money turned the request down.",
    "ESB000033": _NO_WALLET,
    "ESB000036": _NO_WALLET,
}
_BAD_SIGNATURE = "Airtel refused the signature. message_signing must match the application's setting."
_NOT_ALLOWED = "Airtel does not allow one of the two wallets to take part."
_MISCONFIGURATIONS = {
    f"{_PROMPT}010": "Airtel says that the receiving wallet is barred or not registered.",
    f"{_PROMPT}026": _BAD_SIGNATURE,
    f"{_PAYOUT}003": "The wallet has reached its daily limit.",
    f"{_PAYOUT}007": "The disbursement wallet holds too little. Top it up.",
    f"{_PAYOUT}009": _NOT_ALLOWED,
    f"{_PAYOUT}010": _NOT_ALLOWED,
    f"{_PAYOUT}013": "Airtel refused the number, the currency or the encrypted PIN.",
    f"{_PAYOUT}016": _BAD_SIGNATURE,
    "ESB000034": "Airtel does not know the country.",
    "ESB000035": "Airtel does not know the currency.",
    "ESB000039": "The application is not set up in this country.",
}
_WRONG_DISBURSEMENT_PIN = ("ROUTER115", "ROUTER116")


def definite(code: str | None, said: str | None) -> Failure | None:
    """None unless the code shows that no money moved."""
    if code in _DECLINES:
        return Failure("decline", code, _DECLINES[code], said)
    if code in _MISCONFIGURATIONS or (code and code.startswith("ROUTER") and code not in IN_DOUBT):
        # One code serves for a wrong PIN and for other faults, and only its words tell them apart.
        halts = code in _WRONG_DISBURSEMENT_PIN or (code == f"{_PAYOUT}013" and "pin" in (said or "").lower())
        detail = " ".join(filter(None, (_MISCONFIGURATIONS.get(code), said))) or None
        return Failure("config", code, ASK_THE_SELLER, detail, halts)
    return None


def of_failed(code: str | None, said: str | None, *, is_payout: bool) -> Failure:
    """For a transaction whose status says that it failed, whatever its code."""
    return definite(code, said) or Failure("decline", code, _NOT_SENT if is_payout else _NOT_COMPLETED, said)
