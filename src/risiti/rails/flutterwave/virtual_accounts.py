"""Permanent virtual accounts. Every deposit bears the `tx_ref` that its account was made with."""

from urllib.parse import quote

from risiti.rails.calls import ProviderError, final_if, reading
from risiti.rails.flutterwave.api import Api, data_of
from risiti.rails.virtual_accounts import BankAccount, Holder, Identity, OpensAccounts

_PATH = "/virtual-account-numbers"
_CLOSED_ALREADY = ("already inactive", "already deactivated", "not found")


class VirtualAccounts(OpensAccounts):
    api: Api

    async def find_account(self, holder: Holder) -> BankAccount | None:
        """Only the reply names an account, so one whose reply was lost cannot be found.

        Making another does no harm: nobody was shown the first number, and both have the same `tx_ref`.
        """
        return None

    async def open_account(self, holder: Holder, identity: Identity, bank: str | None) -> BankAccount:
        first_name, last_name = holder.first_and_last_name
        request = {
            "email": holder.email,
            "tx_ref": holder.reference,
            "is_permanent": True,
            "firstname": first_name,
            "lastname": last_name,
            "narration": holder.name,
            **({"phonenumber": holder.phone} if holder.phone else {}),
            **identity.numbers,
        }
        # Its `response_code` says "Transaction in progress" of an account that is ready.
        account = data_of(await self.api.send("POST", _PATH, json=request))
        with reading():
            return BankAccount(
                account_number=account["account_number"].id(),
                bank_name=account["bank_name"].id(),
                account_name=None,
                currency="NGN",
                provider_id=account["order_ref"].id(),
                deposit_reference=holder.reference,
            )

    async def close_account(self, provider_id: str) -> None:
        response = await self.api.send("POST", f"{_PATH}/{quote(provider_id, safe='')}", json={"status": "inactive"})
        try:
            with final_if(response.json["status"].value == "error"):
                data_of(response)
        except ProviderError as error:
            if error.failure.kind != "config" or not any(words in str(error).lower() for words in _CLOSED_ALREADY):
                raise
