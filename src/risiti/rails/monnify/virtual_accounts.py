"""Reserved accounts. Monnify echoes the BVN in its replies, so nothing of one is kept but the fields read here."""

from risiti.rails.calls import Response, final_if, misconfigured, reading
from risiti.rails.monnify.api import NAIRA, Api, body_of
from risiti.rails.monnify.results import code_of
from risiti.rails.virtual_accounts import BankAccount, Holder, Identity, OpensAccounts
from risiti.rails.wire import Field

_PATH = "bank-transfer/reserved-accounts"
_ONE_PER_CUSTOMER = "R42"
_HAS_ANOTHER = (
    "Monnify allows a person one reserved account, and has one with this email address or identity number. "
    "Look for it in Monnify's dashboard."
)


class ReservedAccounts(OpensAccounts):
    api: Api

    async def find_account(self, holder: Holder) -> BankAccount | None:
        response = await self.api.get(f"/api/v2/{_PATH}/{holder.reference}")
        return None if _is_absent(response) else _read(body_of(response), holder)

    async def open_account(self, holder: Holder, identity: Identity, bank: str | None) -> BankAccount:
        request = {
            "accountReference": holder.reference,
            "accountName": holder.name,
            "currencyCode": NAIRA,
            "contractCode": self.api.credentials.contract_code,
            "customerEmail": holder.email,
            "customerName": holder.name,
            "getAllAvailableBanks": bank is None,
            **({"preferredBanks": [bank]} if bank else {}),
            "restrictPaymentSource": False,  # Its default differs between the documents and the sandbox.
            **identity.numbers,
        }
        response = await self.api.post(f"/api/v2/{_PATH}", request)
        if code_of(response) == _ONE_PER_CUSTOMER:
            raise misconfigured(_ONE_PER_CUSTOMER, _HAS_ANOTHER)
        return _read(body_of(response), holder)

    async def close_account(self, provider_id: str) -> None:
        response = await self.api.delete(f"/api/v1/{_PATH}/reference/{provider_id}")
        if not _is_absent(response):
            with final_if(response.json["requestSuccessful"].value is False):
                body_of(response)  # It still shows the account as active.


def _is_absent(response: Response) -> bool:
    """By Monnify's own word. A bare 404 may come from anything in between."""
    return response.status == 404 and response.json["requestSuccessful"].value is False


def _read(reserved: Field, holder: Holder) -> BankAccount:
    """It has a number at each of several banks. One is enough to show, and a deposit to any bears our reference."""
    with reading():
        account = next(iter(reserved["accounts"].each()), reserved)
        return BankAccount(
            account_number=account["accountNumber"].id(),
            bank_name=account["bankName"].id(),
            account_name=(account["accountName"] or reserved["accountName"]).text(),
            currency=NAIRA,
            provider_id=holder.reference,
            deposit_reference=holder.reference,
        )
