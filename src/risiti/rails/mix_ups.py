"""A provider's dashboard shows the public key beside the secret one, and people copy the wrong one."""

from collections.abc import Collection

from pydantic import SecretStr

from risiti.errors import Invalid
from risiti.rails.rail import Credentials

_PAYSTACK = "holds the public key, which starts with pk. Give the secret key, which starts with sk."
_PUBLIC_KEYS = {
    "pk_test_": _PAYSTACK,
    "pk_live_": _PAYSTACK,
    "FLWPUBK": "holds the public key, which starts with FLWPUBK. The secret key starts with FLWSECK.",
    "-----BEGIN PUBLIC KEY": "holds a public key, where a secret is needed.",
    "-----BEGIN CERTIFICATE": "holds a certificate, where a secret is needed.",
}
_MONNIFY_API_KEY = ("MK_PROD_", "MK_TEST_")
# Where neither has a prefix, a mix-up shows only as the same text in both.
_PUBLIC_HALVES = {"consumer_secret": "consumer_key", "client_secret": "client_id"}


def refuse_public_keys(credentials: Credentials, given: Collection[str]) -> None:
    """Only what is `given` now is judged, so that a connection with a stored mistake can still be opened and mended."""
    texts = {name: value.get_secret_value() for name, value in credentials if isinstance(value, SecretStr)}
    for name, text in texts.items():
        if name in given and (problem := _problem(name, text, texts.get(_PUBLIC_HALVES.get(name, "")))):
            raise Invalid(f"credentials.{name}", problem)


def _problem(name: str, text: str, public_half: str | None) -> str | None:
    if name == "secret_key" and text.startswith(_MONNIFY_API_KEY):
        return "holds the API key, which is public and starts with MK. Give the secret key from beside it."
    if text == public_half:
        return f"is the same as {_PUBLIC_HALVES[name]}, which is the public one. Give the secret from beside it."
    return next((problem for start, problem in _PUBLIC_KEYS.items() if text.startswith(start)), None)
