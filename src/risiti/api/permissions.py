"""Which permission each call needs. It is checked before a repeat is replayed, since a replay skips its route."""

import json
import re

from starlette.requests import HTTPConnection

from risiti.idempotency import Reply
from risiti.tenants.keys import Caller

# Any key may read, though it is not shown every secret. These paths need a permission for any other method.
_MONEY_OUT = re.compile(r"/v1/(refunds|limits|payouts(?!/[^/]+/refresh))(/.*)?")
_SET_UP = re.compile(
    r"""/v1/(
        connections(?!/[^/]+/(check|reconcile)) | pay-page
        | endpoints | keys
        | channels | alert-contacts | message-templates(?!/[^/]+/preview)
        | radius_databases | routers | subscriptions/cutoffs | subscriptions/[^/]+/password
    )(/.*)?""",
    re.VERBOSE,
)


def check(caller: Caller, method: str, path: str) -> None:
    if method in ("GET", "HEAD"):
        return
    if _MONEY_OUT.fullmatch(path):
        caller.require_payouts()
    if _SET_UP.fullmatch(path):
        caller.require_manage()


def check_replay(request: HTTPConnection, reply: Reply) -> None:
    """A stored reply can hold a new API key. One that may send money is replayed only to a caller that may."""
    if request.scope["path"].startswith("/v1/keys") and reply.status < 300 and json.loads(reply.body).get("payouts"):
        request.state.caller.require_payouts()
