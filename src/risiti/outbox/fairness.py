"""Shares a worker's free slots, so that one tenant's backlog or one dead endpoint delays nobody else."""

from collections import Counter
from collections.abc import Mapping

from risiti.outbox.handler import Lane


def share_out(due: Mapping[Lane, int], running: Mapping[Lane, int], slots: int) -> dict[Lane, int]:
    """`due` gives each lane's own limit, longest waiting first. Returns how many jobs to claim from each."""
    free = slots - sum(running.values())
    busy: Counter[str] = Counter()
    for lane, count in running.items():
        busy[lane.tenant_id] += count
    lanes: dict[str, list[Lane]] = {}
    for lane, limit in due.items():
        if running.get(lane, 0) < limit:
            lanes.setdefault(lane.tenant_id, []).append(lane)

    shares: dict[Lane, int] = {}
    for place, tenant in enumerate(sorted(lanes, key=busy.__getitem__)):
        # A tenant never holds more than it leaves free, so there is always room for a newcomer.
        room = min((free - busy[tenant] + 1) // 2, -(-free // (len(lanes) - place)))
        if not busy[tenant]:
            room = max(room, min(free, 1))
        own = sorted(lanes[tenant], key=lambda lane: running.get(lane, 0))
        for index, lane in enumerate(own):
            size = min(due[lane] - running.get(lane, 0), -(-room // (len(own) - index)))
            if not running.get(lane):  # A lane with nothing running gets a slot, however busy its tenant is.
                size = max(size, min(free, 1))
            if size > 0:
                shares[lane] = size
                room -= size
                free -= size
    return shares
