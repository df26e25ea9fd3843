"""Which permission each call needs. It is checked before a repeat is replayed, since a replay skips its route."""

import json
import re

from starlette.requests import HTTPConnection

from risiti.common.fields import Form
from risiti.idempotency import Reply
from risiti.tenants.keys import Caller


def _calls(*calls: str) -> re.Pattern[str]:
    return re.compile("(" + "|".join(call.replace("*", "[^/]+") for call in calls) + ")/?")


# What taking payments needs. None of these books money on the caller's word, moves it, gives time or sets a price.
_ANY_KEY = _calls(
    "POST /v1/payments",
    "POST /v1/payments/*/(cancel|refresh)",
    "POST /v1/orders",
    "PATCH /v1/orders/*",  # Only its metadata, which the route checks.
    "POST /v1/orders/*/(cancel|link)",
    "POST /v1/bills",
    "POST /v1/bills/*/cancel",
    "POST /v1/customers",
    "PATCH /v1/customers/*",
    "POST /v1/virtual-accounts",
    "POST /v1/subscriptions",
    "POST /v1/lookups",
    "POST /v1/connections/*/(check|reconcile)",
    "POST /v1/(payouts|refunds)/*/refresh",
    "POST /v1/message-templates/*/preview",
)
_MONEY_OUT = _calls(
    "POST /v1/(payouts|refunds|limits|account-names)", "POST /v1/(payouts|refunds)/*/(otp|resend-otp|cancel)"
)


def check(caller: Caller, method: str, path: str) -> None:
    """Any key may read, though it is not shown every secret. A change that is not listed above needs `manage`."""
    call = f"{method} {path}"
    if method in ("GET", "HEAD") or _ANY_KEY.fullmatch(call):
        return
    if _MONEY_OUT.fullmatch(call):
        caller.require_payouts()
    else:
        caller.require_manage()


def check_fields(caller: Caller, form: Form, *need_manage: str) -> None:
    """For a call that any key may make, as long as it leaves these fields out."""
    for name in need_manage:
        if getattr(form, name) is not None:
            caller.require_manage(f"`{name}`")


def check_replay(request: HTTPConnection, reply: Reply) -> None:
    """A stored reply can hold a new API key. One that may send money is replayed only to a caller that may."""
    if request.scope["path"].startswith("/v1/keys") and reply.status < 300 and json.loads(reply.body).get("payouts"):
        request.state.caller.require_payouts()
