"""What every provider that pays a Nigerian bank account needs of it."""

from risiti.rails.corridors import Corridor, Shape

ACCOUNT_NUMBER = r"^[0-9]{10}$"
# Codes are digits, though a provider may add letters of its own, as in 035A. A name such as 9PSB has one digit at most.
_BANK_CODE = Shape(r"[A-Za-z]*[0-9]{2,}[A-Za-z]?", "the bank's code, such as 058, and not its name")
_ACCOUNT = Shape(ACCOUNT_NUMBER, "a Nigerian account number, which has ten digits")

BANKS = Corridor("bank", "NG", "NGN", shapes={"bank_code": _BANK_CODE, "account": _ACCOUNT})
