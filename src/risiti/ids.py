"""Prefixed ids that sort by creation, so that lists need no second key and indexes grow at one end."""

import os
import time

_last_microsecond = 0


def new_id(prefix: str) -> str:
    global _last_microsecond
    _last_microsecond = max(time.time_ns() // 1000, _last_microsecond + 1)
    # Hex, because ids appear in callback URLs, where Daraja bans words such as "exe" and "sql".
    return f"{prefix}_{_last_microsecond:013x}{os.urandom(6).hex()}"
