"""Paystack's API: its key, its envelope, its pages and its amounts."""

from collections.abc import AsyncIterator
from typing import Any

from risiti.common.money import Money
from risiti.rails.calls import ProviderError, Response, call, misconfigured, reading
from risiti.rails.keys import local_key
from risiti.rails.listing import Turn
from risiti.rails.notice import Doubt
from risiti.rails.rail import Context, Credentials, Secret
from risiti.rails.wire import Field

_PAGE_ROWS = 100


class PaystackCredentials(Credentials):
    secret_key: Secret

    def is_live(self) -> bool | None:
        return {"sk_live_": True, "sk_test_": False}.get(self.secret_key.get_secret_value()[:8])


class Api:
    def __init__(self, credentials: PaystackCredentials, context: Context, turn: Turn | None = None) -> None:
        self.context = context
        self._turn = turn
        self._base = context.base_url or "https://api.paystack.co"
        self._headers = {"Authorization": f"Bearer {credentials.secret_key.get_secret_value()}"}

    async def send(self, method: str, path: str, **options: Any) -> Response:
        if self._turn:
            await self._turn()
        return await call(self.context, method, self._base + path, headers=self._headers, **options)

    async def data(self, method: str, path: str, **options: Any) -> Field:
        return data_of(await self.send(method, path, **options))

    async def pages(self, path: str, **filters: str) -> AsyncIterator[list[Field]]:
        """By cursor where Paystack has one. The size is spelt both ways, since its guides and its spec differ."""
        asked: dict[str, str | int] = {**filters, "perPage": _PAGE_ROWS}
        if path in ("/transaction", "/transfer"):
            asked |= {"per_page": _PAGE_ROWS, "use_cursor": "true"}
        place: dict[str, str | int] = {}
        while True:
            response = await self.send("GET", path, params=asked | place)
            if not (rows := data_of(response).each()):
                return
            yield rows
            meta, page = response.json["meta"], int(place.get("page", 1))
            with reading():
                if meta["next"] and (cursor := meta["next"].long_text()) != "null":
                    if cursor == place.get("next"):
                        raise ValueError("a page points to itself")
                    place = {"next": cursor}
                elif meta["pageCount"] and page < meta["pageCount"].decimal():
                    place = {"page": page + 1}
                else:
                    return

    def reference_key(self, reference: str) -> str:
        """Two accounts can each have a transaction under one reference. Paystack's own ids are never shared."""
        return local_key("paystack", self.context.account, reference)

    def doubt(self, resource: Field) -> Doubt | None:
        if self.context.live and resource["domain"].text() == "test":
            return Doubt("test_money", "Paystack marks it as test money, and this tenant is live.")
        return None


def data_of(response: Response) -> Field:
    if response.status // 100 != 2 or response.json["status"].value is not True:
        raise error_of(response)
    return response.json["data"]


def is_not_found(response: Response) -> bool:
    return response.status in (400, 404) and "not found" in (response.json["message"].text() or "").lower()


def error_of(response: Response) -> ProviderError:
    code, message = response.json["code"].text(), response.json["message"].text()
    if response.status == 401 or message == "Invalid key":
        return misconfigured(code or "invalid_key", "Paystack refused the secret key.")
    return response.error(code, message)


# Paystack counts in hundredths even for a currency that has none, such as XOF.
def from_wire(amount: Field, currency: str) -> Money:
    return Money.from_major(amount.decimal().scaleb(-2), currency)


def fee_minor_of(fee: Field, currency: str) -> int:
    return Money.rounded(fee.decimal().scaleb(-2), currency).minor if fee else 0


def to_wire(amount: Money) -> int:
    return int(amount.major.scaleb(2))
