"""What the gateways' simulators take for a person's details."""

import re

from risiti.testing.sandbox.virtual_accounts import REFUSED_IDENTITY


def is_email(text: str) -> bool:
    return re.fullmatch(r"[^@\s]+@[^@\s]+\.[^@\s]+", text) is not None


def is_identity(number: object) -> bool:
    """A BVN or a NIN."""
    return number != REFUSED_IDENTITY and re.fullmatch("[0-9]{11}", str(number)) is not None
