"""A trial's saved file, and what a rail reads from it. A replay opens no socket."""

from collections.abc import AsyncIterator, Awaitable, Callable, Sequence
from dataclasses import MISSING, fields, is_dataclass, replace
from datetime import datetime
from functools import partial
from typing import Any, Literal

from multidict import CIMultiDict
from pydantic import BaseModel, SecretStr, TypeAdapter
from pydantic_core import to_jsonable_python
from yarl import URL

from risiti.books.rules.matching import SKEW
from risiti.common.clock import Clock
from risiti.features.trials.model import Against, Status, StepStatus
from risiti.infra.net.http import Client, NoAnswer, NotSent, Reply
from risiti.infra.settings import Settings
from risiti.rails.blanking import BLANK
from risiti.rails.calls import ProviderError
from risiti.rails.collecting import Attempt, Collects
from risiti.rails.exchanges import Exchange, StepName
from risiti.rails.facts import Verdict
from risiti.rails.listing import Lists
from risiti.rails.notice import Notice
from risiti.rails.rail import Context, Rail, Token, Webhook
from risiti.rails.registry import RAILS
from risiti.rails.sending import Sends, Transfer

SIMULATOR = "http://simulator.example"
SERVER = "https://risiti.example"
_WORDING = "body", "message", "detail", "summary"  # These may change without the rail reading anything otherwise.


class Reading(BaseModel):
    of: str
    gave: Any


class TrialFile(BaseModel):
    format: Literal["risiti-trial-1"] = "risiti-trial-1"
    note: str
    provider: str
    against: Against
    live: bool
    risiti_version: str
    status: Status
    steps: dict[StepName, StepStatus]
    verdicts: dict[str, Verdict]
    credentials: dict[str, Any]
    attempts: dict[StepName, Attempt]
    transfers: dict[StepName, Transfer]
    marks: dict[StepName, list[str]]
    exchanges: list[Exchange]
    earlier_exchanges: list[Exchange] = []
    """Of attempts that were followed by another. They are not replayed."""
    readings: list[Reading] = []
    """What the rail made of the exchanges, as they are in this file."""


class _Recorded(Client, Clock):
    """The provider and the clock of a replay. It gives each recorded reply once, to a call of the same path."""

    def __init__(self, exchanges: Sequence[Exchange]) -> None:
        self.unused = [each for each in exchanges if each.kind == "call"]
        self.fits: Callable[[Exchange], bool] = lambda _: False
        self.time = exchanges[0].at

    def now(self) -> datetime:
        return self.time

    async def request(self, method: str, url: str, *, keep_bytes: int | None = None, **options: Any) -> Reply:
        for call in self.unused:
            if (call.method, call.path) == (method, URL(url).path) and self.fits(call):
                self.unused.remove(call)
                self.time = call.at
                if not call.status:
                    raise NoAnswer("no answer was recorded")
                return Reply(call.status, CIMultiDict(call.their_headers), call.their_body.encode(errors="replace"))
        raise NotSent("no such call was recorded")


class _NoTokens:
    async def get(
        self, identity: tuple[str, ...], fetch: Callable[[], Awaitable[Token]], rejected: str | None = None
    ) -> str:
        return BLANK


def webhook_of(callback: Exchange) -> Webhook:
    topic, _, attempt_id = callback.url.removeprefix("/").partition("/")
    return Webhook(topic, callback.their_body.encode(errors="replace"), {}, callback.address, attempt_id or None)


async def readings(file: TrialFile) -> list[Reading]:
    if not file.exchanges:
        return []
    recorded = _Recorded(file.exchanges)
    return [each async for each in _Replay(file, recorded, _rail_of(file, recorded)).all()]


def _rail_of(file: TrialFile, recorded: _Recorded) -> Rail[Any]:
    def callback_url(topic: str, attempt_id: str | None = None) -> str:
        return "/".join(filter(None, (SERVER, "hooks", topic, attempt_id)))

    kind = RAILS[file.provider]
    given: dict[str, Any] = {name: SecretStr(BLANK) if it == BLANK else it for name, it in file.credentials.items()}
    for name, value in given.items():
        if isinstance(value, dict):  # A model, such as a bank's mapping.
            model: Any = kind.credentials_form.model_fields[name].annotation
            given[name] = TypeAdapter(model).validate_python(value)
    context = Context(
        account="account",
        base_url=SIMULATOR if file.against == "simulator" else None,
        live=file.live,
        callback_url=callback_url,
        http=recorded,
        tokens=_NoTokens(),
        clock=recorded,
        settings=Settings.model_construct(public_url=SERVER),
    )
    return kind(kind.credentials_form.model_construct(**given), context)  # A stand-in need not pass a secret's checks.


class _Replay:
    def __init__(self, file: TrialFile, recorded: _Recorded, rail: Rail[Any]) -> None:
        self._file, self._recorded, self._rail = file, recorded, rail

    async def all(self) -> AsyncIterator[Reading]:
        for number, exchange in enumerate(self._file.exchanges):
            if exchange.kind == "callback" and exchange.ok:
                yield Reading(of=f"callback {number}", gave=_plain(self._read(exchange)))
        for of, operation, fits, repeats in self._operations():
            self._recorded.fits, last = fits, None
            while gave := await self._try(operation):
                if gave != last:
                    yield Reading(of=of, gave=gave[0])
                if not repeats:
                    break
                last = gave

    def _read(self, callback: Exchange) -> Notice:
        self._recorded.time = callback.at
        return replace(self._rail.read_or_keep(webhook_of(callback)), doubt=None)  # The sender's address is a stand-in.

    def _operations(self) -> list["_Operation"]:
        file, rail = self._file, self._rail
        operations: list[_Operation] = []

        def during(step: StepName) -> Callable[[Exchange], bool]:
            return lambda call: call.step == step

        def about(step: StepName) -> Callable[[Exchange], bool]:
            return lambda call: call.step != "pull" and call.mentions(file.marks[step])

        if isinstance(rail, Sends):
            for step, transfer in file.transfers.items():
                operations.append((f"sending the {step}", partial(_send, rail, transfer), during(step), False))
                operations.append((f"a query of the {step}", partial(rail.query_payout, transfer), about(step), True))
        if isinstance(rail, Collects):
            for step, attempt in file.attempts.items():
                operations.append((f"starting the {step}", partial(rail.collect, attempt), during(step), False))
                operations.append((f"a query of the {step}", partial(rail.query, attempt), about(step), True))
        pulled = [each.at for each in file.exchanges if each.step == "pull"]
        if isinstance(rail, Lists) and pulled and (payment := file.attempts.get("payment")):
            operations.append(
                ("the pull", partial(_list, rail, payment.created_at - SKEW, pulled[0]), during("pull"), False)
            )
        return operations

    async def _try(self, operation: Callable[[], Awaitable[object]]) -> tuple[Any] | None:
        """None if it found no recorded call to read."""
        unused = len(self._recorded.unused)
        try:
            gave = await operation()
        except ProviderError as error:
            gave = error.failure
        except Exception as error:  # A stand-in can upset a rail, and the trial must get its file all the same.
            gave = f"raised {type(error).__name__}"
        return (_plain(gave),) if len(self._recorded.unused) < unused else None


_Operation = tuple[str, Callable[[], Awaitable[object]], Callable[[Exchange], bool], bool]
"""Its name, how to do it, which recorded calls may answer it, and whether it was done more than once."""


async def _send(rail: Sends, transfer: Transfer) -> object:
    unsent = replace(transfer, provider_id=None)
    return await rail.send(unsent, await rail.prepare_payout(unsent))


async def _list(rail: Lists, since: datetime, until: datetime) -> object:
    async def at_once() -> None:
        pass

    read: list[object] = []
    try:
        async for notices in rail.listing(since, until, at_once):
            read += notices
    except ProviderError as error:  # A long list is not recorded to its end.
        read.append(error.failure)
    return read


def _plain(value: Any) -> Any:
    """As JSON, without the fields that have their defaults, so that a new field changes no reading."""
    if isinstance(value, list | tuple):
        return [_plain(each) for each in value]
    if not is_dataclass(value):
        return to_jsonable_python(value)
    told = {
        each.name: _plain(getattr(value, each.name))
        for each in fields(value)
        if each.name not in _WORDING and (each.default is MISSING or getattr(value, each.name) != each.default)
    }
    return {"is": type(value).__name__} | told
