"""The bodies of a prompt and of a payout."""

import json
from typing import Any

from phonenumbers import country_code_for_region

from risiti.common.money import Money
from risiti.common.text import in_ascii
from risiti.rails.collecting import Attempt
from risiti.rails.networks import Network
from risiti.rails.sending import Transfer

_REFERENCE_LENGTH = 25
_AMOUNT = "<amount>"


def dialling_code(network: Network) -> str:
    return f"+{country_code_for_region(network.country)}"


def of_prompt(attempt: Attempt, network: Network) -> bytes:
    where = {"country": network.country, "currency": network.currency}
    body = {
        "reference": _reference(attempt.label(2 * _REFERENCE_LENGTH)),
        "subscriber": where | {"msisdn": _msisdn(attempt.phone, network)},
        "transaction": {"amount": _AMOUNT, **where, "id": attempt.provider_reference},
    }
    return _encoded(body, attempt.amount)


def of_payout(transfer: Transfer, network: Network, encrypted_pin: str) -> bytes:
    phone = transfer.destination.phone if transfer.destination else None
    body = {
        "payee": {"currency": network.currency, "msisdn": _msisdn(phone, network)},
        "reference": _reference(in_ascii(transfer.reason or "", 2 * _REFERENCE_LENGTH) or "Payout"),
        "pin": encrypted_pin,
        "transaction": {"amount": _AMOUNT, "id": transfer.provider_reference, "type": "B2C"},
    }
    return _encoded(body, transfer.amount)


def _msisdn(phone: str | None, network: Network) -> str:
    return str(phone).removeprefix(dialling_code(network))


def _reference(words: str) -> str:
    """Zambia takes only letters and digits, and at least four."""
    text = words.replace(" ", "")[:_REFERENCE_LENGTH]
    return text if len(text) >= 4 else f"Ref{text}"


def _encoded(body: dict[str, Any], amount: Money) -> bytes:
    """The amount must be a JSON number, and `json` would write one only from a float."""
    return json.dumps(body, separators=(",", ":")).replace(f'"{_AMOUNT}"', f"{amount.major.normalize():f}").encode()
