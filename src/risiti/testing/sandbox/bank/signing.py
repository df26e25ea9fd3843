"""How each bank vouches for a notice."""

import hashlib
from base64 import b64encode
from collections.abc import Iterable, Mapping
from functools import cache
from typing import Any

from cryptography.hazmat.primitives.asymmetric import padding, rsa
from cryptography.hazmat.primitives.hashes import SHA256
from cryptography.hazmat.primitives.serialization import Encoding, PublicFormat


@cache
def _kcb_key() -> rsa.RSAPrivateKey:
    """One for the whole bank, made anew in each process."""
    return rsa.generate_private_key(65537, 2048)


def kcb_public_key() -> str:
    return _kcb_key().public_key().public_bytes(Encoding.PEM, PublicFormat.SubjectPublicKeyInfo).decode()


def kcb_signature(body: bytes) -> dict[str, str]:
    return {"Signature": b64encode(_kcb_key().sign(body, padding.PKCS1v15(), SHA256())).decode()}


def basic(credentials: Mapping[str, Any]) -> dict[str, str]:
    login = f"{credentials['username']}:{credentials['password']}"
    return {"Authorization": "Basic " + b64encode(login.encode()).decode()}


def ncba_hash(secret_key: str, values: Iterable[str]) -> str:
    """Base64 of the hex text, not of the digest."""
    return b64encode(hashlib.sha256((secret_key + "".join(values)).encode()).hexdigest().encode()).decode()
