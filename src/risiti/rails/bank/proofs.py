"""The ways in which a bank proves that a notice is its own."""

import hashlib
from base64 import b64decode, b64encode
from contextlib import suppress
from typing import Annotated, Literal

from cryptography import x509
from cryptography.exceptions import InvalidSignature, UnsupportedAlgorithm
from cryptography.hazmat.primitives.asymmetric import padding, rsa
from cryptography.hazmat.primitives.hashes import SHA256
from cryptography.hazmat.primitives.serialization import load_pem_public_key
from pydantic import AfterValidator, BaseModel, Field, SecretStr, StringConstraints

from risiti.common.fields import Name
from risiti.errors import Unauthorized
from risiti.rails.bank.document import Document
from risiti.rails.bank.values import Part, Path, Text
from risiti.rails.rail import Secret, Webhook, require_equal, require_hmac

_SMALLEST_KEY_BITS = 2048


def _rsa_key(pem: str) -> rsa.RSAPublicKey:
    with suppress(ValueError, UnsupportedAlgorithm, x509.InvalidVersion):
        data = pem.encode()
        key = x509.load_pem_x509_certificate(data).public_key() if "CERTIFICATE" in pem else load_pem_public_key(data)
        if isinstance(key, rsa.RSAPublicKey) and key.key_size >= _SMALLEST_KEY_BITS:
            return key
    raise ValueError(f"must be an RSA public key or certificate in PEM form, of {_SMALLEST_KEY_BITS} bits or more")


def _vetted_key(pem: str) -> str:
    if "PRIVATE KEY" in pem:  # It would be shown among the connection's details.
        raise ValueError("holds a private key. Give only the bank's public key")
    _rsa_key(pem)
    return pem


PublicKey = Annotated[str, StringConstraints(max_length=16_384), AfterValidator(_vetted_key)]
Header = Annotated[str, StringConstraints(to_lower=True, pattern=r"^[A-Za-z0-9_-]{1,60}$")]


class Agreed(BaseModel):
    """What the merchant and the bank agreed on. Each proof uses some of it."""

    username: Name | None = None
    password: Secret | None = None
    token: Secret | None = None
    secret_key: Secret | None = Field(None, description="For a hash in the body, or an HMAC.")
    public_key: PublicKey | None = Field(None, description="The bank's, for its signatures.")
    next_public_key: PublicKey | None = Field(None, description="Also accepted, while the bank changes keys.")


_NEEDS = {
    "url": (),
    "basic": ("username", "password"),
    "headers": ("username", "password"),
    "token": ("token",),
    "hmac": ("secret_key",),
    "rsa": ("public_key",),
}


class Proof(Part):
    """In the request's headers. `url` trusts the secret URL alone."""

    scheme: Literal["url", "basic", "headers", "token", "hmac", "rsa"]
    header: Header = "authorization"

    @property
    def needs(self) -> tuple[str, ...]:
        return _NEEDS[self.scheme]

    def require(self, webhook: Webhook, agreed: Agreed) -> None:
        given, password = webhook.headers.get(self.header, ""), _plain(agreed.password)
        match self.scheme:
            case "basic":
                login = b64encode(f"{agreed.username}:{password}".encode()).decode()
                require_equal(_without("basic", given), login, "user name or password")
            case "headers":
                _require_login(webhook.headers.get("username"), webhook.headers.get("password"), agreed)
            case "token":
                require_equal(_without("bearer", given), _plain(agreed.token), "token")
            case "hmac":
                require_hmac(given, SecretStr(_plain(agreed.secret_key)), webhook.body, "sha256")
            case "rsa":
                _require_signature(given, webhook.body, agreed)


class Digest(Part):
    """A hash of the secret key, then the values at `of` exactly as sent, then `suffix`."""

    path: Path
    of: Annotated[tuple[Path, ...], Field(min_length=1, max_length=30)]
    suffix: Text | None = None
    algorithm: Literal["sha256", "sha512"] = "sha256"
    encodings: Annotated[tuple[Literal["hex", "base64"], ...], Field(min_length=1, max_length=2)] = ("hex",)

    def require(self, document: Document, agreed: Agreed) -> None:
        parts = (_plain(agreed.secret_key), *map(document, self.of), self.suffix)
        digest = hashlib.new(self.algorithm, "".join(filter(None, parts)).encode(errors="replace")).digest()
        for encoding in self.encodings:
            digest = digest.hex().encode() if encoding == "hex" else b64encode(digest)
        given = (document(self.path) or "").strip()
        require_equal(given.lower() if self.encodings[-1] == "hex" else given, digest.decode(), "hash")


class Login(Part):
    """The paths of a user name and a password in the body."""

    username: Path
    password: Path

    def require(self, document: Document, agreed: Agreed) -> None:
        _require_login(document(self.username), document(self.password), agreed)


def _require_login(username: str | None, password: str | None, agreed: Agreed) -> None:
    given = f"{(username or '').strip()}\n{(password or '').strip()}"
    require_equal(given, f"{agreed.username}\n{_plain(agreed.password)}", "user name or password")


def _require_signature(given: str, body: bytes, agreed: Agreed) -> None:
    for pem in filter(None, (agreed.public_key, agreed.next_public_key)):
        with suppress(InvalidSignature, ValueError):
            _rsa_key(pem).verify(b64decode(given), body, padding.PKCS1v15(), SHA256())
            return
    raise Unauthorized("The signature is wrong.")


def _without(scheme: str, header: str) -> str:
    word, _, rest = header.partition(" ")
    return rest.strip() if word.lower() == scheme else header


def _plain(secret: SecretStr | None) -> str:
    return secret.get_secret_value() if secret else ""
