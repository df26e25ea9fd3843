"""What M-Pesa itself does with a prompt, whichever provider asked for it."""

import re
import secrets

from risiti.testing.sandbox.mpesa.gateway import stamp
from risiti.testing.sandbox.simulator import Charge, Simulator

MOST_SHILLINGS = 250_000
OVER_THE_MAXIMUM = "3"
RESULTS = {
    "0": "The service request is processed successfully.",
    "1": "The balance is insufficient for the transaction.",
    "3": "Declined due to limit rule: greater than the maximum transaction amount.",
    "1032": "Request cancelled by user",
    "1037": "No response from user.",
    "2001": "The initiator information is invalid.",
    "2029": "Failed due to an unresolved reason type.",
    "4999": "The transaction is still under processing",
}


class OnMpesa(Simulator):
    currency = "KES"
    payer_phone = "+254700000001"
    whole_units = "shillings"

    def checkout_request_id(self, phone: str) -> str:
        return f"ws_CO_{stamp(self.clock.now())}{secrets.randbelow(10**9):09}{phone[-9:]}"

    def vet_failure_code(self, code: str) -> None:
        if not re.fullmatch("[1-9][0-9]*|[A-Z_]+[0-9]+", code):
            raise ValueError("is not an M-Pesa code for a failure, such as 1, 1032 or 2001. 0 means success.")

    def objection_to(self, charge: Charge) -> str | None:
        """The result code of a prompt that was accepted, but that no payer can pay."""
        return OVER_THE_MAXIMUM if charge.amount_minor > MOST_SHILLINGS * 100 else None

    def approve(self, charge: Charge) -> None:
        if code := self.objection_to(charge):
            self.decline(charge, code)
        else:
            super().approve(charge)
