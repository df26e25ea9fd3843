"""The one source of time, so that tests can move it."""

from datetime import UTC, datetime, timedelta


class Clock:
    def __init__(self) -> None:
        self._ahead = timedelta()

    def now(self) -> datetime:
        return self.real_now() + self._ahead

    def real_now(self) -> datetime:
        """For a time that another program compares with its own clock, which no test has moved."""
        return datetime.now(UTC)

    def advance(self, by: timedelta) -> None:
        self._ahead += by


def iso(moment: datetime) -> str:
    return moment.astimezone(UTC).isoformat().replace("+00:00", "Z")
