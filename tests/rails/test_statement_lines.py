from datetime import UTC, datetime, timedelta
from zoneinfo import ZoneInfo

from risiti.infra.spreadsheets import When
from risiti.rails.networks import MPESA
from risiti.rails.statements.lines import Line, Lines

CAIRO = ZoneInfo("Africa/Cairo")
PAID = Line(
    when=When(datetime(2026, 3, 14, 10, 15, 22, tzinfo=UTC), timedelta(seconds=1)),
    kind="in",
    number="UCE1A2B3C4",
    signed_minor=100_000,
    currency="KES",
    details="Pay Bill from Ñ\N{GRINNING FACE}",
    keys=("mpesa:UCE1A2B3C4",),
    references=("007", "7"),
    balance_minor=0,
    network=MPESA,
)
# The clocks go back at the end of that day, so it has 25 hours.
ON_A_LONG_DAY = PAID._replace(when=When(datetime(2026, 10, 29, tzinfo=CAIRO), timedelta(days=1)), network=None)


def test_lines_come_back_as_they_were_given():
    first, second = Lines([PAID, ON_A_LONG_DAY])

    assert (first, second) == (PAID, ON_A_LONG_DAY)
    assert second.when.end.astimezone(UTC) == datetime(2026, 10, 29, 22, tzinfo=UTC)


def test_lines_that_differ_in_any_field_have_different_digests():
    others = [PAID._replace(**{name: "other"}) for name in Line._fields if name not in ("when", "network")]
    others += [PAID._replace(network=None), PAID._replace(when=ON_A_LONG_DAY.when)]

    assert len({line.digest for line in [PAID, *others]}) == 1 + len(Line._fields)
    assert [line.digest for line in Lines([PAID])] == [PAID.digest]
