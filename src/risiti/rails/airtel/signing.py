"""Airtel's message signing. The body travels in clear, beside an encrypted copy and the key to that copy."""

import base64
import secrets

from cryptography.hazmat.primitives.asymmetric.padding import PKCS1v15
from cryptography.hazmat.primitives.asymmetric.rsa import RSAPublicKey
from cryptography.hazmat.primitives.ciphers import Cipher, algorithms, modes
from cryptography.hazmat.primitives.padding import PKCS7
from cryptography.hazmat.primitives.serialization import load_der_public_key


def public_key(text: str) -> RSAPublicKey:
    """From DER in base64."""
    key = load_der_public_key(base64.b64decode(text))
    if not isinstance(key, RSAPublicKey):
        raise ValueError("the key is not RSA")
    return key


def signature(body: bytes, key: bytes, iv: bytes) -> str:
    padder, encryptor = PKCS7(128).padder(), Cipher(algorithms.AES(key), modes.CBC(iv)).encryptor()
    return base64.b64encode(encryptor.update(padder.update(body) + padder.finalize()) + encryptor.finalize()).decode()


def headers(body: bytes, airtels_key: RSAPublicKey) -> dict[str, str]:
    key, iv = secrets.token_bytes(32), secrets.token_bytes(16)
    wrapped = airtels_key.encrypt(base64.b64encode(key) + b":" + base64.b64encode(iv), PKCS1v15())
    return {"x-signature": signature(body, key, iv), "x-key": base64.b64encode(wrapped).decode()}
