"""How a gateway names things: ids in sequence across all its merchants, and accounts that outlive their keys."""

from collections.abc import Iterator
from itertools import count

from risiti.common.clock import Clock


def serials(clock: Clock) -> Iterator[int]:
    """They start from the time, so that a sandbox that is restarted gives no new payment an old one's id."""
    return count(int(clock.now().timestamp() * 100))


def account_behind(key: object) -> str:
    """To regenerate a key, add a tilde and anything else: `sk_test_1~2` opens the account of `sk_test_1`."""
    return str(key).partition("~")[0]
