"""When a text that is not urgent may be sent."""

from datetime import datetime, time, timedelta, tzinfo

_MORNING, _EVENING = time(8), time(20)


def next_daytime(moment: datetime, zone: tzinfo, deadline: datetime | None) -> datetime:
    """The moment itself by day, or else the next morning. It does not wait if the deadline would pass meanwhile."""
    local = moment.astimezone(zone)
    if _MORNING <= local.time() < _EVENING:
        return moment
    day = local.date() + timedelta(days=local.time() >= _EVENING)
    morning = datetime.combine(day, _MORNING, zone)
    return moment if deadline and moment < deadline <= morning else morning
