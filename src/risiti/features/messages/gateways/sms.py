"""What SMS gateways share. A 2xx reply proves nothing: only a gateway's own mark of success counts as sent."""

import re
from abc import abstractmethod
from collections.abc import Mapping
from contextlib import suppress
from typing import Annotated, Any, ClassVar

from pydantic_core import from_json

from risiti.common.fields import line
from risiti.features.messages.gateways.gateway import FailureClass, Gateway, Letter, Medium, Outcome, Reach
from risiti.infra.net.http import NoAnswer, NotSent, Reply

Sender = Annotated[str, line(16)]  # A registered name of up to 11 characters, a short code or a number.
Word = Annotated[str, line(100)]
Codes = Mapping[FailureClass, str]

_REPLY_BYTES = 1 << 16
# For refusals that bear no code that we know. The first match wins.
_WORDS: dict[FailureClass, re.Pattern[str]] = {
    "credit": re.compile(r"balance|credit|funds|top.?up|\bunits\b", re.I),
    "config": re.compile(r"sender|\bfrom\b|credential|token|api.?key|auth|account|route", re.I),
    "recipient": re.compile(r"black.?list|number|mobile\b|phone|recipient|destination|dnd|opt.?out", re.I),
}


class Sms(Gateway):
    medium: ClassVar[Medium] = "sms"
    codes: ClassVar[Codes] = {}
    """The gateway's codes for each class of refusal, with spaces between them."""

    @property
    @abstractmethod
    def url(self) -> tuple[str, str]:
        """Host and path."""

    @abstractmethod
    def request(self, to: str, text: str) -> dict[str, Any]:
        """`json` or `data`, and any `headers`. The number is in E.164 without its plus sign."""

    @abstractmethod
    def read(self, body: Any) -> Outcome | None:
        """None if the body says neither yes nor no."""

    def refusal(self, code: object, reason: object) -> Outcome:
        listed = [kind for kind, codes in self.codes.items() if str(code) in codes.split()]
        detail = " ".join(str(part) for part in (code, reason) if part)
        return Outcome(listed[0] if listed else by_wording(reason) or "config", detail)

    async def _send(self, letter: Letter, reach: Reach) -> Outcome:
        host, path = self.url
        options = self.request(letter.to.removeprefix("+"), letter.text)
        options["headers"] = {"Accept": "application/json", **options.get("headers", {})}
        try:
            reply = await reach.http.reaching(reach.allowed).request(
                "POST", (reach.base_url or f"https://{host}") + path, keep_bytes=_REPLY_BYTES, **options
            )
        except NotSent as error:
            return Outcome("outage", str(error))
        except NoAnswer as error:
            return Outcome("unknown", str(error))
        return self.outcome_of(reply)

    def outcome_of(self, reply: Reply) -> Outcome:
        body = None
        with suppress(ValueError):
            body = from_json(reply.body)
        said = self.read(body)
        if said and (reply.ok or (said.result != "sent" and 400 <= reply.status < 500 and reply.status != 429)):
            return said
        reason = dig(body, "message") or dig(body, "description")
        status = f"HTTP {reply.status}"
        if reply.status in (429, 503):
            return Outcome("outage", status)
        if reply.ok or reply.status >= 500:  # A proxy's 502 or 504 can follow a send.
            return Outcome("unknown", f"{status}, with no sign of whether it was sent")
        return Outcome("credit", status) if reply.status == 402 else self.refusal(status, reason)


def by_wording(reason: object) -> FailureClass | None:
    return next((kind for kind, words in _WORDS.items() if words.search(str(reason))), None)


def dig(value: Any, *path: str) -> Any:
    """The value at a path, or None. We send to one number, so a list stands for its first item."""
    for name in path:
        if isinstance(value, list):
            value = value[0] if value else None
        value = value.get(name) if isinstance(value, dict) else None
    return value


def accepted(id: object) -> Outcome:
    return Outcome("sent", None if id is None else str(id))


def authorization(scheme: str, token: str) -> dict[str, str]:
    return {"Authorization": f"{scheme} {token}"}
