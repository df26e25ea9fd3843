"""What every provider that pays a Nigerian bank account needs of it."""

import re

from risiti.errors import Invalid
from risiti.rails.sending import Destination

ACCOUNT_NUMBER = r"^[0-9]{10}$"
# Codes are digits, though a provider may add letters of its own, as in 035A. A name such as 9PSB has one digit at most.
_BANK_CODE = re.compile(r"[A-Za-z]*[0-9]{2,}[A-Za-z]?")


def vet_bank_account(destination: Destination) -> None:
    if not _BANK_CODE.fullmatch(destination.bank_code or ""):
        raise Invalid("destination.bank_code", "must be the bank's code, such as 058, and not its name.")
    if not re.fullmatch(ACCOUNT_NUMBER, destination.account or ""):
        raise Invalid("destination.account", "must be a Nigerian account number, which has ten digits.")
