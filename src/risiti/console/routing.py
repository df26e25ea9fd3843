"""Every page and action, which of them a request is for, and which need a code from the authenticator app."""

from collections.abc import Awaitable, Callable

from risiti.console import codes
from risiti.console.pages import (
    accounts,
    balances,
    channels,
    connections,
    corrections,
    customers,
    endpoints,
    files,
    health,
    imports,
    keys,
    limits,
    logins,
    mikrotik,
    months,
    overview,
    pay,
    payment_requests,
    payments,
    payouts,
    plans,
    receipts,
    reports,
    reviews,
    routers,
    search,
    settlements,
    sign_in,
    staff,
    statements,
    static,
    subscribers,
    takeover,
    templates,
    trials,
    two_step,
    virtual_accounts,
)
from risiti.console.request import ConsoleRequest
from risiti.console.router import Route

_EVERYDAY = sign_in, two_step, static, overview, search, reviews, customers, subscribers, receipts, corrections
_MONEY = balances, payments, payment_requests, payouts, settlements, pay, virtual_accounts
_CHECKS = accounts, months, statements, reports, files, imports, health, trials
_SET_UP = connections, keys, endpoints, plans, routers, takeover, logins, mikrotik, channels, templates, limits, staff
# Fixed paths come first, so that `/new` is never taken for an id.
_ROUTES = sorted(
    (route for module in (*_EVERYDAY, *_MONEY, *_CHECKS, *_SET_UP) for route in module.router.routes),
    key=lambda route: route.path.count("{"),
)


def _paths(listed: str) -> list[str]:
    return [f"/console/{each}" for each in listed.split()]


# Every action is in one of the four lists below. One that is in none needs a code, and fails a test.
NEEDS_CODE = [
    # These send money.
    *_paths("payouts/confirm/{draft} payouts/{id}/otp payouts/{id}/resend-otp setup/limits setup/trials/{id}/send"),
    # These decide where money goes. A template can tell customers to pay somewhere else.
    *_paths("setup/connections/new/{provider} setup/connections/{id}/credentials setup/connections/{id}/register"),
    *_paths("setup/connections/{id}/settings setup/connections/{id}/switch setup/pay-page setup/templates/{name}"),
    # These give access that needs no code. With an endpoint's secret, one can tell a shop that it was paid.
    *_paths("setup/keys setup/keys/{id}/rotate setup/endpoints/{id}/test"),
    *_paths("setup/endpoints setup/endpoints/{id} setup/endpoints/{id}/rotate setup/endpoints/{id}/switch"),
    *_paths("setup/staff setup/staff/{id} setup/staff/{id}/link setup/staff/{id}/switch"),
    *_paths("setup/staff/{id}/reset-two-step"),
    # These can silence the alerts.
    *_paths("setup/messages/alerts setup/messages/channels/new/{gateway}"),
    *_paths("setup/messages/channels/{id} setup/messages/channels/{id}/switch"),
]
NEEDS_CODE_IF: dict[str, Callable[..., Awaitable[bool]]] = {
    "/console/reviews/{id}/resolve": codes.decides_a_payout,
    "/console/subscribers/actions/{id}/confirm": subscribers.sends_texts,
}
# These need a code in any tenant, from someone who has an app.
OWN_FACTOR = _paths("two-step/set-up two-step/recovery-codes two-step/off")
NEEDS_NO_CODE = _paths(
    """
    code sign-out switch
    balances/{id}/adjust balances/{id}/opening balances/{id}/reading balances/{id}/refresh
    bank-accounts/{id}/close customers/{id}/bank-account
    corrections/{draft} jobs/retry jobs/{id}/retry lookups reports reviews/{id}/amount
    customers/new customers/{id}/adjust customers/{id}/edit customers/{id}/request customers/{id}/subscribe
    files/customers files/customers/columns files/customers/confirm
    months/{month}/close
    orders/new orders/{id}/cancel orders/{id}/link orders/{id}/pay-from-credit
    payments/{id}/cancel payments/{id}/refresh
    payouts/new payouts/{id}/cancel payouts/{id}/refresh
    receipts/new receipts/{id}/assign receipts/{id}/correct receipts/{id}/refund receipts/{id}/reverse
    receipts/{id}/void
    settlements/new settlements/confirm-all settlements/unsettled settlements/{id}/accept settlements/{id}/confirm
    settlements/{id}/match settlements/{id}/reopen settlements/{id}/unmatch settlements/{id}/void
    setup/connections/{id}/check setup/endpoints/{id}/resend setup/keys/{id}/revoke setup/messages/channels/{id}/test
    setup/cutoffs/confirm setup/cutoffs/pause setup/plans/new setup/plans/{id} setup/plans/{id}/switch
    setup/radius-databases setup/radius-databases/{id} setup/radius-databases/{id}/check
    setup/radius-databases/{id}/switch
    setup/logins/audit setup/logins/repair setup/logins/repairs/{id}/undo
    setup/mikrotik-routers/new setup/mikrotik-routers/{id} setup/mikrotik-routers/{id}/check
    setup/mikrotik-routers/{id}/switch setup/walled-garden/switch
    setup/routers setup/routers/{id} setup/routers/{id}/check setup/routers/{id}/switch
    setup/connections/{id}/trial setup/trials/{id}/run setup/trials/{id}/skip setup/trials/{id}/end
    setup/takeover/apply setup/takeover/database setup/takeover/export setup/takeover/switch setup/takeover/undo
    statements statements/confirm statements/mappings/new statements/mappings/{id} statements/mappings/{id}/switch
    subscriptions/{id}/cancel subscriptions/{id}/extend subscriptions/{id}/login subscriptions/{id}/password
    subscriptions/{id}/plan subscriptions/{id}/restore subscriptions/{id}/resume subscriptions/{id}/set-end
    subscribers/actions/new subscribers/start-texts subscriptions/{id}/tags
    subscriptions/{id}/suspend
    """
)


async def guards_money(request: ConsoleRequest, route: Route, parameters: dict[str, str]) -> bool:
    """Whether this action could take real money out, or open a way to."""
    if route.path in (*NEEDS_NO_CODE, *OWN_FACTOR) or not _is_live(request):
        return False
    return route.path not in NEEDS_CODE_IF or await NEEDS_CODE_IF[route.path](request, **parameters)


def _is_live(request: ConsoleRequest) -> bool:
    return request.session is not None and request.tenant.live


def routes() -> list[Route]:
    return _ROUTES


def find(method: str, path: str) -> tuple[Route, dict[str, str]] | None:
    for route in _ROUTES:
        if route.method == method and (match := route.pattern.fullmatch(path)):
            return route, match.groupdict()
    return None
