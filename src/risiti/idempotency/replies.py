"""A reply as it is kept and replayed."""

import json
import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Protocol, Self

from starlette.types import Receive, Scope, Send

from risiti.errors import Code, Refusal

_REPLAYED = b"idempotent-replayed"


class Seals(Protocol):
    """Encrypts replies at rest. What was sealed for one slot must not open for another."""

    def seal(self, secret: bytes, owner_id: str, /) -> bytes: ...
    def unseal(self, sealed: bytes, owner_id: str, /) -> bytes: ...


@dataclass(frozen=True, slots=True)
class Reply:
    status: int
    headers: Sequence[tuple[bytes, bytes]]
    body: bytes

    @classmethod
    def problem(cls, status: int, code: Code, detail: str, retry_after: float | None = None) -> Self:
        title = code.replace("-", " ").capitalize()
        body = json.dumps({"type": f"urn:risiti:{code}", "title": title, "status": status, "detail": detail}).encode()
        headers = [(b"content-type", b"application/problem+json"), (b"content-length", b"%d" % len(body))]
        if retry_after is not None:
            headers.append((b"retry-after", b"%d" % math.ceil(retry_after)))
        return cls(status, headers, body)

    @classmethod
    def refusing(cls, refusal: Refusal) -> Self:
        return cls.problem(refusal.status, refusal.code, refusal.detail, refusal.retry_after)

    @classmethod
    def replay_of(cls, packed: bytes) -> Self:
        head, _, body = packed.partition(b"\n")
        status, headers = json.loads(head)
        kept = [(name.encode("latin-1"), value.encode("latin-1")) for name, value in headers]
        return cls(status, [*kept, (_REPLAYED, b"true")], body)

    def pack(self) -> bytes:
        headers = [
            (name.decode("latin-1"), value.decode("latin-1"))
            for name, value in self.headers
            if name.lower() != _REPLAYED
        ]
        return json.dumps([self.status, headers]).encode() + b"\n" + self.body

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        await send({"type": "http.response.start", "status": self.status, "headers": list(self.headers)})
        await send({"type": "http.response.body", "body": self.body})
