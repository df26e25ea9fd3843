"""What passed between Risiti and a provider, as a trial records it."""

from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any, Literal, Protocol
from urllib.parse import urlencode

from pydantic_core import to_json
from yarl import URL

from risiti.rails.wire import Field

StepName = Literal["check", "payment", "decline", "query", "refund", "payout", "pull"]
"""In order. The pull comes last, so that its list has the refund and the payout too."""


@dataclass(frozen=True, slots=True, kw_only=True)
class Exchange:
    """A call of ours with its reply, or a callback with our answer."""

    kind: Literal["call", "callback"]
    step: StepName = "check"
    """The one that the trial had last started. A callback can come during a later step than its own."""
    at: datetime
    """By our own clock, when it ended."""
    method: str
    url: str
    """For a callback, only what follows the URL's secret: `/<topic>` or `/<topic>/<attempt>`."""
    status: int
    """Of the reply, or of our answer. It is 0 if no reply came."""
    our_headers: Mapping[str, str] = field(default_factory=dict)
    their_headers: Mapping[str, str] = field(default_factory=dict)
    """In lower case. Every name is kept, but only a harmless value."""
    our_body: str = ""
    their_body: str = ""
    address: str | None = None
    """Where a callback came from."""

    @property
    def ours(self) -> Field:
        return _parsed(self.our_body)

    @property
    def theirs(self) -> Field:
        """Absent if the body is not JSON."""
        return _parsed(self.their_body)

    @property
    def ok(self) -> bool:
        return 200 <= self.status < 300

    @property
    def path(self) -> str:
        return URL(self.url).path

    @property
    def query(self) -> Mapping[str, str]:
        return URL(self.url).query

    def mentions(self, marks: Iterable[str]) -> bool:
        parts = self.url, self.our_body, self.their_body, *self.our_headers.values(), *self.their_headers.values()
        text = " ".join(parts).lower()
        return any(mark.lower() in text for mark in marks)


class Recorder(Protocol):
    async def record(self, exchange: Exchange) -> None: ...


def _parsed(body: str) -> Field:
    with suppress(ValueError):
        return Field.parse(body.encode())
    return Field(None)


def text_of(body: bytes) -> str:
    return body.decode("utf-8-sig", "replace").replace("\x00", "\ufffd")


def request_of(url: str, options: Mapping[str, Any]) -> dict[str, Any]:
    """An exchange's fields, from the options of an HTTP call."""
    body = to_json(options["json"]) if options.get("json") is not None else options.get("data") or ""
    if isinstance(body, Mapping):
        body = urlencode(body)
    return {
        "url": str(URL(url).extend_query(options.get("params") or {})),
        "our_headers": options.get("headers") or {},
        "our_body": body if isinstance(body, str) else text_of(body),
    }
