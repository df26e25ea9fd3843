"""The shapes of the overview's chart. Lengths are percentages, so that its text keeps its size on any screen."""

from dataclasses import dataclass
from datetime import date

from risiti.common.money import Money, exponent
from risiti.features.reports.tallies import Totals

COLOURS = 7


@dataclass(frozen=True, slots=True)
class Bar:
    day: date
    connection: str | None
    colour: int
    amount_minor: int
    x: float
    y: float
    width: float
    height: float


@dataclass(frozen=True, slots=True)
class Chart:
    colours: dict[str | None, int]
    bars: list[Bar]
    ticks: list[str]
    """From the top down."""


def draw(totals: Totals, currency: str) -> Chart:
    colours = {each: at % COLOURS for at, each in enumerate(sorted(totals.collected, key=lambda id: id or "~"))}
    # A correction of a closed month can leave a day below nought, which has no bar.
    tallest = max(sum(max(each[day], 0) for each in totals.collected.values()) for day in totals.days)
    top, slot = _round_up(tallest, currency), 100 / len(totals.days)
    bars = []
    for at, day in enumerate(totals.days):
        y = 100.0
        for connection, colour in colours.items():
            if (minor := totals.collected[connection][day]) > 0:
                height = 100 * minor / top
                y -= height
                bars.append(Bar(day, connection, colour, minor, (at + 0.15) * slot, y, 0.7 * slot, height))
    return Chart(colours, bars, [_short(Money(minor, currency)) for minor in (top, top // 2, 0)])


def _round_up(minor: int, currency: str) -> int:
    power: int = 10 ** max(len(str(minor)) - 2, exponent(currency))
    return next(step * power for step in (10, 12, 16, 20, 24, 30, 40, 50, 60, 80, 100) if step * power >= minor)


def _short(amount: Money) -> str:
    size, unit = next(each for each in ((10**6, "M"), (1000, "k"), (1, "")) if amount.major >= each[0] or not each[1])
    return f"{(amount.major / size).normalize():,f}{unit}"
