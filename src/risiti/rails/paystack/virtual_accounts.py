"""Dedicated accounts. Each belongs to a customer of Paystack's, who is known by their email address."""

from dataclasses import replace
from urllib.parse import quote

from risiti.rails.calls import ProviderError, before_sending, final_if, reading
from risiti.rails.paystack.api import Api, data_of, is_not_found
from risiti.rails.virtual_accounts import BankAccount, Holder, Identity, OpensAccounts
from risiti.rails.wire import Field

_BEING_CHECKED = "Paystack may still be checking the BVN, so ask again in a few minutes."


class DedicatedAccounts(OpensAccounts):
    api: Api
    knows_holder_by_email = True
    needs_identity = False  # Only some kinds of business must give one.

    async def find_account(self, holder: Holder) -> BankAccount | None:
        response = await self.api.send("GET", f"/customer/{quote(holder.email, safe='@')}")
        if is_not_found(response):
            return None
        customer = data_of(response)
        with reading():
            assigned = await _assigned_to(self.api, customer["id"].id())
            return _read(assigned[0], customer) if assigned else None

    async def open_account(self, holder: Holder, identity: Identity, bank: str | None) -> BankAccount:
        with before_sending(), reading():
            customer = await _customer_for(self.api, holder)
            request = {"customer": customer["customer_code"].id()}
            is_being_checked = await _identify(self.api, customer, holder, identity)
        if bank := bank or (None if self.api.context.live else "test-bank"):
            request["preferred_bank"] = bank
        try:
            account = await self.api.data("POST", "/dedicated_account", json=request)
        except ProviderError as error:
            if is_being_checked and error.failure.kind == "config":
                raise ProviderError(replace(error.failure, detail=f"{error}. {_BEING_CHECKED}")) from None
            raise
        with reading():
            return _read(account, customer)

    async def close_account(self, provider_id: str) -> None:
        """Looks first: after a lost reply, the same id may already be another customer's account."""
        customer_id, _, id = provider_id.partition(":")
        with before_sending():
            assigned = await _assigned_to(self.api, customer_id)
        if any(each["id"].text() == id for each in assigned):
            response = await self.api.send("DELETE", f"/dedicated_account/{quote(id, safe='')}")
            if not is_not_found(response):
                with final_if(response.json["status"].value is False):
                    data_of(response)


async def _customer_for(api: Api, holder: Holder) -> Field:
    first_name, last_name = holder.first_and_last_name
    details = {"first_name": first_name, "last_name": last_name} | ({"phone": holder.phone} if holder.phone else {})
    customer = await api.data("POST", "/customer", json={"email": holder.email, **details})
    # One who has paid at a checkout exists already, with nothing but an address.
    if lacking := {name: value for name, value in details.items() if not customer[name]}:
        await api.data("PUT", _path_of(customer), json=lacking)
    return customer


async def _identify(api: Api, customer: Field, holder: Holder, identity: Identity) -> bool:
    """Whether a check was asked for. Its verdict comes later."""
    if customer["identified"].value is True or not (identity.bvn and identity.bank_account):
        return False
    first_name, last_name = holder.first_and_last_name
    request = {
        "country": "NG",
        "type": "bank_account",
        "bvn": identity.bvn,
        "bank_code": identity.bank_code,
        "account_number": identity.bank_account,
        "first_name": first_name,
        "last_name": last_name,
    }
    await api.data("POST", f"{_path_of(customer)}/identification", json=request)
    return True


def _path_of(customer: Field) -> str:
    return f"/customer/{quote(customer['customer_code'].id(), safe='')}"


async def _assigned_to(api: Api, customer_id: str) -> list[Field]:
    """Trusts no filter, and not `active`, which stays true after closing."""
    rows = (await api.data("GET", "/dedicated_account", params={"customer": customer_id})).each()
    return [row for row in rows if row["assigned"].value is True and row["customer"]["id"].text() == customer_id]


def _read(account: Field, customer: Field) -> BankAccount:
    number = account["account_number"].id()
    return BankAccount(
        account_number=number,
        bank_name=account["bank"]["name"].id(),
        account_name=account["account_name"].text(),
        currency=account["currency"].text() or "NGN",
        provider_id=f"{customer['id'].id()}:{account['id'].id()}",
        deposit_reference=number,
        account_holder=customer["customer_code"].id(),
        payer_key=f"account:{number}",
    )
