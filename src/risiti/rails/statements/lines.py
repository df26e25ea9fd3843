"""A statement's rows, which are all held in memory until its import ends."""

import hashlib
import marshal
from collections.abc import Callable, Iterable, Iterator
from copy import copy
from datetime import datetime, timedelta, tzinfo
from typing import Any, Literal, NamedTuple, Self

from pydantic_core import to_json

from risiti.common.clock import iso
from risiti.common.money import Money
from risiti.infra.spreadsheets import When
from risiti.rails.networks import Network
from risiti.rails.notice import Leg

LineKind = Leg | Literal["settlement", "top_up", "aside", "unclear"]


class Line(NamedTuple):
    when: When
    kind: LineKind
    """`aside` is counted and not booked. `unclear` goes to a person."""
    number: str
    signed_minor: int
    """Negative for money out."""
    currency: str
    details: str
    keys: tuple[str, ...] = ()
    reverses: tuple[str, ...] = ()
    channel: str | None = None
    moved: bool = True
    """False for a row that failed."""
    why: str | None = None
    """For a row that is not booked."""
    may_be_own: bool = False
    """For a bank's row that is set aside: it may be one side of a settlement or a top-up."""
    may_be: Leg | None = None
    """The leg that an unclear row would be on, if not that of its direction."""
    balance_minor: int | None = None
    fee_minor: int = 0
    surcharge_minor: int = 0
    provider_reference: str | None = None
    references: tuple[str, ...] = ()
    """What the account reference may be, the likeliest first."""
    payer_name: str | None = None
    msisdn: str | None = None
    payee_number: str | None = None
    payee_account: str | None = None
    network: Network | None = None

    @property
    def amount(self) -> Money:
        return Money(abs(self.signed_minor), self.currency)

    @property
    def account_reference(self) -> str | None:
        return next(iter(self.references), None)

    @property
    def minute(self) -> str:
        """Its time without the seconds, which a spreadsheet may drop when it saves the file."""
        return iso(self.when.start.replace(second=0))

    @property
    def direction(self) -> Literal["in", "out"]:
        return "in" if self.signed_minor > 0 else "out"

    @property
    def digest(self) -> bytes:
        """The same for equal lines, and far smaller to remember."""
        when, *plain, network = self
        return hashlib.blake2b(to_json((when.start, when.precision, network and network.name, plain))).digest()[:16]


class Lines:
    """Holds each line as bytes, in a quarter of the memory that its objects take, and makes it afresh when asked."""

    def __init__(self, lines: Iterable[Line]) -> None:
        shared: dict[tuple[tzinfo | None, timedelta, Network | None], int] = {}
        self._packed = []
        for when, *plain, network in lines:
            place = shared.setdefault((when.start.tzinfo, when.precision, network), len(shared))
            values: list[Any] = [place, when.start.replace(tzinfo=None).isoformat(), *plain]
            self._packed.append(marshal.dumps(values))
        self._shared = list(shared)

    def __len__(self) -> int:
        return len(self._packed)

    def __iter__(self) -> Iterator[Line]:
        return map(self._unpack, self._packed)

    def where(self, is_wanted: Callable[[Line], object]) -> Self:
        return self._with([each for each in self._packed if is_wanted(self._unpack(each))])

    def sorted(self, key: Callable[[Line], Any]) -> Self:
        """`key` is called once for each line, in their present order."""
        return self._with(sorted(self._packed, key=lambda each: key(self._unpack(each))))

    def _with(self, packed: list[bytes]) -> Self:
        lines = copy(self)
        lines._packed = packed
        return lines

    def _unpack(self, packed: bytes) -> Line:
        place, start, *plain = marshal.loads(packed)
        zone, precision, network = self._shared[place]
        return Line._make((When(datetime.fromisoformat(start).replace(tzinfo=zone), precision), *plain, network))
