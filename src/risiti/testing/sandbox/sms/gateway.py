"""What every simulated SMS gateway does, whatever its wire protocol: check, charge, keep a record, misbehave."""

import asyncio
import re
import secrets
from abc import ABC, abstractmethod
from dataclasses import dataclass
from datetime import datetime
from typing import ClassVar, Literal

from aiohttp import web
from pydantic import BaseModel, ConfigDict

from risiti.common.clock import Clock

NoticeResult = Literal["sent", "bad_key", "bad_sender", "bad_number", "no_credit"]
SENDER = "RISITI"
# A number of Kenya's or Nigeria's must be a mobile one. Of any other, only the length is checked.
_NUMBER = re.compile(r"254[17]\d{8}|234[789][01]\d{8}|(?!254|234)[1-9]\d{7,14}", re.ASCII)


class SmsPlan(BaseModel):
    model_config = ConfigDict(extra="forbid", validate_assignment=True)

    request: Literal["answers", "outage", "hangs", "loses_reply"] = "answers"
    """The last two send the text first."""
    credit: int | None = None
    """How many more texts it will send. None: no end."""
    blacklist: list[str] = []
    """Numbers, in E.164, that it refuses."""


@dataclass(frozen=True, slots=True)
class Submission:
    key: str
    sender: str
    to: str
    text: str

    def __post_init__(self) -> None:
        if not all(isinstance(value, str) for value in (self.key, self.sender, self.to, self.text)):
            raise ValueError("every field must be text")
        if not self.text.strip():
            raise ValueError("the message is empty")


@dataclass(frozen=True, slots=True)
class Text:
    gateway: str
    id: str
    sender: str
    to: str
    text: str
    at: datetime


class Gateway(ABC):
    name: ClassVar[str]
    path: ClassVar[str]
    plus: ClassVar[str] = ""
    """What it wants before a number's country code."""
    home: ClassVar[str] = "0"
    """The country code that it puts in place of a leading zero, if it takes local numbers."""
    senders: ClassVar[tuple[str, ...]] = (SENDER,)

    def __init__(self, root_url: str, clock: Clock) -> None:
        self.url = f"{root_url}/{self.name}"
        self.key = secrets.token_hex(16)
        self.plan = SmsPlan()
        self.sent: list[Text] = []
        self.requests = 0
        self._clock = clock

    def login(self) -> dict[str, str]:
        return {"api_key": self.key}

    @abstractmethod
    async def read(self, request: web.Request) -> Submission:
        """Raises KeyError or ValueError for a request that the real one would not understand."""

    @abstractmethod
    def reply(self, result: NoticeResult, to: str, id: str) -> web.Response: ...

    def channel(self) -> dict[str, object]:
        """The body of the `POST /v1/channels` that sends through this gateway."""
        return {"gateway": self.name, "credentials": self.login() | {"sender": SENDER}, "base_url": self.url}

    async def receive(self, request: web.Request) -> web.Response:
        self.requests += 1
        if self.plan.request == "outage":
            return web.Response(status=503, text="<html>Service Unavailable</html>", content_type="text/html")
        try:
            given = await self.read(request)
        except (KeyError, TypeError, ValueError) as error:
            return web.json_response({"message": f"Bad request: {error}"}, status=400)
        reply = self.answer(given)
        while self.plan.request == "hangs" and request.transport:
            await asyncio.sleep(0.05)
        if self.plan.request == "loses_reply" and request.transport:
            request.transport.abort()
        return reply

    def answer(self, given: Submission) -> web.Response:
        return self.reply(*self.send(given, given.to))

    def send(self, given: Submission, to: str) -> tuple[NoticeResult, str, str]:
        """Gives what `reply` takes."""
        number, id = "+" + re.sub("^0", self.home, to.removeprefix("+")), secrets.token_hex(8)
        result = self._judge(given, to, number)
        if result == "sent":
            self.sent.append(Text(self.name, id, given.sender, number, given.text, self._clock.now()))
            if self.plan.credit:
                self.plan.credit -= 1
        return result, to, id

    def _judge(self, given: Submission, to: str, number: str) -> NoticeResult:
        if given.key != self.key:
            return "bad_key"
        if given.sender not in self.senders:
            return "bad_sender"
        if to.startswith("+") != bool(self.plus) or not _NUMBER.fullmatch(number[1:]) or number in self.plan.blacklist:
            return "bad_number"
        return "no_credit" if self.plan.credit == 0 else "sent"
