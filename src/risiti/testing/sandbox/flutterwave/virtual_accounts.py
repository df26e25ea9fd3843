"""Flutterwave's virtual accounts. A repeated `tx_ref` makes a second one."""

from aiohttp import web

from risiti.testing.sandbox.flutterwave.envelope import error, key_of, ok, vet_email
from risiti.testing.sandbox.people import is_identity
from risiti.testing.sandbox.simulator import Simulator


def routes(simulator: Simulator) -> list[web.RouteDef]:
    async def open_account(request: web.Request) -> web.StreamResponse:
        key, body = key_of(request), await request.json()
        if not (body.get("email") and body.get("tx_ref") and body.get("is_permanent") is True):
            raise error(400, "One or more required parameters missing")
        vet_email(body["email"])
        for number in filter(None, (body.get("bvn"), body.get("nin"))):
            if not is_identity(number):
                raise error(400, f"Invalid BVN or NIN: {number}")
        account = simulator.virtual_accounts.open(key, body["tx_ref"], body)
        shown = {
            "response_code": "02",
            "response_message": "Transaction in progress",
            "order_ref": f"URF_{account.id}",
            "flw_ref": f"FLW-{account.id}",
            "account_number": account.number,
            "bank_name": "Mock Bank",
            "expiry_date": "N/A",
        }
        return await simulator.reply(request, ok("Virtual account created", shown))

    async def close(request: web.Request) -> web.StreamResponse:
        theirs = {f"URF_{each.id}": each for each in simulator.virtual_accounts.of(key_of(request))}
        if (account := theirs.get(request.match_info["order_ref"])) is None:
            raise error(400, "Virtual account not found")
        if (await request.json()).get("status") != "inactive":
            raise error(400, "Invalid status")
        account.is_open = False
        return await simulator.reply(request, ok("Deactivated successfully", {"status": "00"}))

    return [
        web.post("/v3/virtual-account-numbers", open_account),
        web.post("/v3/virtual-account-numbers/{order_ref}", close),
    ]
