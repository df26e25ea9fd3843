"""Whose a wallet is. The reply also has a date of birth, which is never read or kept."""

from risiti.rails.banks import name_in
from risiti.rails.calls import ProviderError
from risiti.rails.mtn.api import Api
from risiti.rails.notice import Failure
from risiti.rails.wire import Field

_NO_WALLET = Failure("decline", "no_wallet", "That number has no active MTN MoMo wallet.")


async def name_of(api: Api, phone: str) -> str:
    path = f"accountholder/msisdn/{phone.removeprefix('+')}"
    # A blocked wallet may still have a name, which would suggest that it can be paid.
    if (await api.get("disbursement", f"{path}/active"))["result"].value is False:
        raise ProviderError(_NO_WALLET)
    person = await api.get("disbursement", f"{path}/basicuserinfo")
    return name_in(Field(" ".join(filter(None, (person["given_name"].text(), person["family_name"].text())))))
