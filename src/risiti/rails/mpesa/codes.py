"""What the result codes of calls made as the initiator mean. A prompt's are in `safaricom_prompts.py`, and differ."""

from typing import Literal

from risiti.rails.notice import Failure, FailureClass, Pending

Api = Literal["b2c", "b2b", "reversal", "status", "balance"]
_Table = dict[str, tuple[FailureClass, str]]

_NEW_PASSWORD = "Check initiator_name, and the password or certificate. A password lasts 90 days."
_BUSY = "M-Pesa was too busy, and refused the request."
_MALFORMED = "M-Pesa refused a field of the request."
_NO_ROLE = "The initiator lacks the role for this API. Grant it on the M-Pesa portal."
_INACTIVE = "The shortcode's account is not active."
_UNSURE = "M-Pesa has not said whether the money moved."

_EVERY_API: _Table = {
    "1": ("config", "The shortcode's account has too little money."),
    "11": ("config", _INACTIVE),
    "15": ("unknown", "M-Pesa has seen this request before, and the first one stands."),
    "18": ("config", f"M-Pesa refused the initiator's password. {_NEW_PASSWORD}"),
    "20": ("config", "M-Pesa does not know the initiator. Check initiator_name."),
    "21": ("config", _NO_ROLE),
    "22": ("config", "The initiator is not active. Activate it on the M-Pesa portal."),
    "24": ("config", _MALFORMED),
    "25": ("config", _MALFORMED),
    "26": ("provider", _BUSY),
    "29": ("config", _MALFORMED),
    "2001": ("config", f"M-Pesa refused the initiator. {_NEW_PASSWORD}"),
    "2006": ("config", _INACTIVE),
    "2008": ("unknown", f"M-Pesa could not authenticate the request. {_NEW_PASSWORD}"),
    "2028": ("config", "The shortcode may not use this API, or the receiver is of the wrong type."),
    "2043": ("config", "The initiator does not belong to this shortcode."),
    "8006": ("config", "The initiator is locked. Unlock it on the M-Pesa portal, and set a new password."),
    "TP40153": ("config", _NO_ROLE),
    "100000001": ("provider", _BUSY),
    "100000002": ("provider", _BUSY),
    "100000005": ("config", _MALFORMED),
    "100000010": ("config", _NO_ROLE),
    "100000011": ("provider", _BUSY),
}
_BY_API: dict[Api, _Table] = {
    "b2c": {
        "2": ("config", "The amount is below M-Pesa's minimum."),
        "3": ("config", "The amount is above M-Pesa's maximum."),
        "4": ("decline", "This would take the recipient over their daily limit."),
        "8": ("decline", "The recipient's M-Pesa account is full."),
        "2040": ("decline", "The recipient is not registered for M-Pesa."),
        "SFC_IC0003": ("decline", "M-Pesa does not know the recipient."),
    },
    "b2b": {
        "2007": ("decline", "The receiving business refused the payment."),
        "2202": ("decline", "The receiving business has no such account."),
        "SFC_IC0003": ("decline", "M-Pesa knows no such paybill or till."),
    },
    "reversal": {
        "R000001": ("unknown", "The payment has already been reversed, perhaps by this refund."),
        "R000002": ("config", "M-Pesa knows no such payment to this shortcode."),
    },
    "status": {
        "2032": ("unknown", "M-Pesa knows no such code."),
        "2033": ("unknown", "M-Pesa has no record of the request."),
    },
    "balance": {},
}
_INITIATOR_REFUSED = {"18", "20", "22", "2001", "2008", "8006"}
_QUEUED_AGAIN = "100000000"


def meaning(api: Api, code: str, description: str | None) -> Failure:
    """Of any code but 0. One that we do not know is of class `unknown`."""
    kind, message = _BY_API[api].get(code) or _EVERY_API.get(code) or ("unknown", _UNSURE)
    return Failure(kind, code, message, description, halts=code in _INITIATOR_REFUSED)


def result(api: Api, code: str, description: str | None) -> Failure | Pending:
    """What the code says of the payout that it answers. Only a definite no ends it."""
    if code == _QUEUED_AGAIN:
        return Pending()
    failure = meaning(api, code, description)
    return Pending(failure) if failure.kind == "unknown" else failure
