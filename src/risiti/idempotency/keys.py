"""Reading an `Idempotency-Key`, and telling a repeat from a different request under the same key."""

import hashlib
import json
import re
from collections.abc import Sequence
from dataclasses import dataclass

from risiti.errors import Refusal

_MAX_LENGTH = 255
_QUOTED = re.compile(r'"((?:[ !#-\[\]-~]|\\["\\])*)"')
_BARE = re.compile(r"[!#-~][ -~]*")


class KeyReused(Refusal):
    status = 422
    code = "idempotency-key-reused"

    def __init__(self) -> None:
        super().__init__("This Idempotency-Key was used with a different request. Use a new key for a new request.")


@dataclass(frozen=True, slots=True)
class Keyed:
    """A key and its request's hash. They are stored on the row that moved money, where the key never expires."""

    key: str
    request_hash: str

    def check(self, stored_hash: str) -> None:
        if stored_hash != self.request_hash:
            raise KeyReused


def parse_key(headers: Sequence[str]) -> str:
    """Reads the header. A key is the same with or without quotes around it."""
    if not headers:
        raise Refusal("This call needs an Idempotency-Key header.", code="idempotency-key-required")
    text = headers[0].strip(" \t")
    if quoted := _QUOTED.fullmatch(text):
        text = re.sub(r"\\(.)", r"\1", quoted[1])
    elif not _BARE.fullmatch(text):
        text = ""
    if len(headers) > 1 or not 0 < len(text) <= _MAX_LENGTH:
        raise Refusal(
            f"Send one Idempotency-Key, of 1 to {_MAX_LENGTH} printable ASCII characters.",
            code="idempotency-key-invalid",
        )
    return text


def fingerprint(body: bytes) -> str:
    """A hash of the body that ignores the order and spacing of JSON."""
    try:
        canonical = json.dumps(json.loads(body), sort_keys=True, separators=(",", ":")).encode()
    except (ValueError, RecursionError):
        canonical = body
    return hashlib.sha256(canonical).hexdigest()
