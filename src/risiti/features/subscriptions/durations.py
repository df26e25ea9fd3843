"""ISO 8601 durations of one unit, such as P1M, P7D and PT3H, and the calendar that months need."""

import re
from calendar import monthrange
from datetime import UTC, datetime, timedelta, tzinfo
from fractions import Fraction
from typing import Annotated

from pydantic import AfterValidator

_WRITTEN = re.compile(r"P(T?)([1-9][0-9]{0,4})([YMWDH])")
_MONTHS = {"Y": 12, "M": 1}
_FIXED = {"W": timedelta(weeks=1), "D": timedelta(days=1), "TH": timedelta(hours=1), "TM": timedelta(minutes=1)}
_MOST_YEARS = 10
_STEPS = (timedelta(days=1), timedelta(hours=1), timedelta(minutes=1))


def _split(duration: str) -> tuple[int, str]:
    written = _WRITTEN.fullmatch(duration)
    if not written or (unit := written[1] + written[3]) not in {*_MONTHS, *_FIXED}:
        raise ValueError("must be an ISO 8601 duration of one unit, such as P1M, P7D or PT3H")
    return int(written[2]), unit


def in_months(duration: str) -> bool:
    return _split(duration)[1] in _MONTHS


def length(fixed: str | None) -> timedelta:
    if fixed is None:
        return timedelta()
    count, unit = _split(fixed)
    return count * _FIXED[unit]


def after(start: datetime, duration: str, zone: tzinfo, anchor_day: int | None = None) -> tuple[datetime, int]:
    """When it ends, and the anchor day from then on. A month too short for the anchor ends on its last day."""
    count, unit = _split(duration)
    local = start.astimezone(zone)
    # An anchor that the start does not stand on, as after a change of time zone, would add or drop up to a month.
    if anchor_day is None or min(anchor_day, monthrange(local.year, local.month)[1]) != local.day:
        anchor_day = local.day
    if unit in _FIXED:
        end = (start + length(duration)).astimezone(zone)
        return end.astimezone(UTC), anchor_day if end.date() == local.date() else end.day
    year, month = divmod(local.year * 12 + local.month - 1 + count * _MONTHS[unit], 12)
    day = min(anchor_day, monthrange(year, month + 1)[1])
    return local.replace(year=year, month=month + 1, day=day).astimezone(UTC), anchor_day


def count(start: datetime, end: datetime, duration: str, zone: tzinfo) -> Fraction:
    """How many of the duration lie between the two, with the last one in part."""
    whole, anchor_day = 0, None
    if not in_months(duration):
        whole = (end - start) // length(duration)
        start += whole * length(duration)
    while (following := after(start, duration, zone, anchor_day))[0] <= end:
        whole, (start, anchor_day) = whole + 1, following
    return whole + ratio(end - start, following[0] - start)


def ratio(part: timedelta, whole: timedelta) -> Fraction:
    return Fraction(part // timedelta.resolution, whole // timedelta.resolution)


def share(length: timedelta, part_minor: int, whole_minor: int) -> timedelta:
    """The time that a part of its price pays for, rounded up to a second."""
    return min(timedelta(seconds=-(-(length // timedelta(seconds=1)) * part_minor // whole_minor)), length)


def step_of(length: timedelta) -> timedelta:
    """A period is used up a day at a time, or by the hour or the minute if it is no longer than a day or an hour."""
    return next((each for each in _STEPS if each < length), _STEPS[-1])


def used(length: timedelta, elapsed: timedelta) -> timedelta:
    """Only whole steps count, so that a prompt reversal or change of plan costs nothing."""
    return max(elapsed, timedelta()) // step_of(length) * step_of(length)


def _bounded(duration: str) -> str:
    count, unit = _split(duration)
    years = count * _MONTHS[unit] / 12 if unit in _MONTHS else length(duration).days / 366
    if years > _MOST_YEARS:
        raise ValueError(f"may be {_MOST_YEARS} years at most")
    return duration


def _fixed(duration: str) -> str:
    if in_months(duration):
        raise ValueError("must be in weeks, days, hours or minutes, such as P3D or PT12H")
    return duration


Duration = Annotated[str, AfterValidator(_bounded)]
FixedDuration = Annotated[Duration, AfterValidator(_fixed)]
