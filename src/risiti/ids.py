"""Prefixed ids that sort by creation, so that lists need no second key and indexes grow at one end."""

import random
import time

_last_microsecond = 0
_dice = random.Random()  # Ids need to be unique, not secret.


def new_id(prefix: str) -> str:
    global _last_microsecond
    _last_microsecond = max(time.time_ns() // 1000, _last_microsecond + 1)
    # Hex, because ids appear in callback URLs, where Daraja bans words such as "exe" and "sql".
    return f"{prefix}_{_last_microsecond:013x}{_dice.getrandbits(48):012x}"
