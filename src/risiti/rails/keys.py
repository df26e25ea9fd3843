"""The two shapes of a key.

An id that is unique across its provider gives `<issuer>:<id>`, which is the same on every connection. A reference that
a merchant or a payer chose is unique within one account only, and gives a local key: `<issuer>@<account>:<reference>`.
"""

import re
from collections.abc import Iterable

_KEY = re.compile(r"(?P<issuer>[^:@]+)(?P<account>@[^:]+)?:(?P<id>.*)", re.DOTALL)


def local_key(issuer: str, account: str, reference: str) -> str:
    return f"{issuer}@{account}:{reference}"


def local_references(keys: Iterable[str]) -> set[str]:
    """The local keys without their account, so that those of two connections can be compared."""
    found = filter(None, map(_KEY.fullmatch, keys))
    return {f"{key['issuer']}@:{key['id']}" for key in found if key["account"]}


def id_from(issuer: str, keys: Iterable[str]) -> str | None:
    """The id or reference in this issuer's key, of either shape."""
    return next((key["id"] for key in map(_KEY.fullmatch, keys) if key and key["issuer"] == issuer), None)


def is_provider_wide(key: str) -> bool:
    """A bank's key is not: its account stands between the issuer and the id."""
    return key.count(":") == 1 and "@" not in key.partition(":")[0]
