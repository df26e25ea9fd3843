"""Monnify's reserved accounts: one for each reference, and one for each person. Every reply echoes the BVN."""

from typing import Any

from aiohttp import web

from risiti.testing.sandbox.monnify.envelope import error, ok, require, vet_customer
from risiti.testing.sandbox.monnify.merchants import Merchants
from risiti.testing.sandbox.people import is_identity
from risiti.testing.sandbox.virtual_accounts import VirtualAccount

_PATH = "bank-transfer/reserved-accounts"


def routes(simulator: Merchants) -> list[web.RouteDef]:
    def named_in(request: web.Request) -> VirtualAccount:
        for each in simulator.virtual_accounts.of(simulator.caller(request)):
            if each.is_open and each.reference == request.match_info["reference"]:
                return each
        raise error(404, "Cannot find reserved account")

    async def open_account(request: web.Request) -> web.StreamResponse:
        merchant, body = simulator.caller(request), await request.json()
        theirs = simulator.virtual_accounts.of(merchant)
        require(body, "accountReference", "accountName")
        vet_customer(body)
        if not (body.get("getAllAvailableBanks") or body.get("preferredBanks")):
            raise error(400, "Preferred banks are required")
        for number in filter(None, (body.get("bvn"), body.get("nin"))):
            if not is_identity(number):
                raise error(400, f"Invalid BVN or NIN provided: {number}")
        if any(each.reference == body["accountReference"] for each in theirs):
            raise error(422, "You can not reserve two accounts with the same reference.")
        if any(each.is_open and each.request["customerEmail"] == body["customerEmail"] for each in theirs):
            raise error(422, "You cannot reserve more than 1 account(s) for a customer.", "R42")
        account = simulator.virtual_accounts.open(merchant, body["accountReference"], body)
        return await simulator.reply(request, ok(_shown(account)))

    async def fetch(request: web.Request) -> web.Response:
        return ok(_shown(named_in(request)))

    async def close(request: web.Request) -> web.StreamResponse:
        account = named_in(request)
        account.is_open = False
        return await simulator.reply(request, ok(_shown(account)))

    return [
        web.post(f"/api/v2/{_PATH}", open_account),
        web.get(f"/api/v2/{_PATH}/{{reference}}", fetch),
        web.delete(f"/api/v1/{_PATH}/reference/{{reference}}", close),
    ]


def _shown(account: VirtualAccount) -> dict[str, Any]:
    at_bank = {"bankCode": "50515", "bankName": "Moniepoint Microfinance Bank", "accountNumber": account.number}
    name = account.request["accountName"][:20]
    return account.request | {"accounts": [at_bank | {"accountName": name}], "status": "ACTIVE"}
