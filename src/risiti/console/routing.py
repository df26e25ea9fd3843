"""Every page and action, and which of them a request is for."""

from risiti.console.pages import (
    channels,
    connections,
    corrections,
    customers,
    endpoints,
    files,
    health,
    keys,
    limits,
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
    sign_in,
    staff,
    statements,
    static,
    templates,
)
from risiti.console.router import Route

_EVERYDAY = sign_in, static, overview, search, reviews, customers, receipts, corrections
_MONEY = payments, payment_requests, payouts, pay
_CHECKS = statements, reports, files, health
_SET_UP = connections, keys, endpoints, plans, routers, channels, templates, limits, staff
# Fixed paths come first, so that `/new` is never taken for an id.
_ROUTES = sorted(
    (route for module in (*_EVERYDAY, *_MONEY, *_CHECKS, *_SET_UP) for route in module.router.routes),
    key=lambda route: route.path.count("{"),
)


def routes() -> list[Route]:
    return _ROUTES


def find(method: str, path: str) -> tuple[Route, dict[str, str]] | None:
    for route in _ROUTES:
        if route.method == method and (match := route.pattern.fullmatch(path)):
            return route, match.groupdict()
    return None
