"""The answer that each bank takes to mean that its notice was delivered."""

import json
import re
from typing import Any


def acknowledges(notice: bytes, status: int, reply: bytes) -> bool:
    if b"<NCBAPaymentNotificationRequest>" in notice:
        return status == 200 and bool(re.search(rb"<(\w+:)?Result>[^<]*OK", reply))
    try:
        return _acknowledges_json(json.loads(notice), status, reply)
    except (ValueError, KeyError, TypeError):
        return False


def _acknowledges_json(notice: Any, status: int, reply: bytes) -> bool:
    if "header" in notice:  # KCB's till feed wants its two ids back.
        echoed = {**notice["header"], "statusCode": "0"}
        return all(json.loads(reply)["header"][name] == (value or "") for name, value in echoed.items())
    if "transactionReference" in notice:  # KCB's account feed.
        return bool(json.loads(reply)["statusCode"] == "0")
    if "FTRef" in notice:  # NCBA's paybill feed.
        return bool(json.loads(reply)["ResultCode"] == "0")
    return status in (200, 201)
