"""The menu. It shows each person the pages that their role may open."""

from risiti.console.router import Finder
from risiti.tenants.staff import Member

_MENU = {
    "": {
        "Overview": "/console",
        "To review": "/console/reviews",
        "Customers": "/console/customers",
        "Subscribers": "/console/subscribers",
    },
    "Money": {
        "Where is my money?": "/console/balances",
        "Receipts": "/console/receipts",
        "Payment requests": "/console/payments",
        "Orders": "/console/orders",
        "Payouts and refunds": "/console/payouts",
        "Settlements": "/console/settlements",
    },
    "Checks": {
        "Accounts": "/console/accounts",
        "Months": "/console/months",
        "Statements": "/console/statements",
        "Reports": "/console/reports",
        "Import and export": "/console/files",
        "Health": "/console/health",
    },
    "Set-up": {
        "Connections": "/console/setup/connections",
        "API keys": "/console/setup/keys",
        "Endpoints": "/console/setup/endpoints",
        "Plans": "/console/setup/plans",
        "Routers": "/console/setup/routers",
        "Move in": "/console/setup/takeover",
        "Messages": "/console/setup/messages",
        "Templates": "/console/setup/templates",
        "Pay page": "/console/setup/pay-page",
        "Payout limits": "/console/setup/limits",
        "Staff": "/console/setup/staff",
    },
}


def menu(member: Member, find: Finder) -> dict[str, dict[str, str]]:
    def opens(path: str) -> bool:
        found = find("GET", path)
        return found is not None and (found[0].role == "public" or member.may(found[0].role))

    shown = {title: {label: path for label, path in links.items() if opens(path)} for title, links in _MENU.items()}
    return {title: links for title, links in shown.items() if links}
