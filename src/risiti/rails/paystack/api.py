"""Paystack's API: its key, its envelope and its amounts."""

from typing import Any

from risiti.money import Money
from risiti.rails.calls import ProviderError, Response, call, misconfigured
from risiti.rails.notice import Doubt
from risiti.rails.rail import Context, Credentials, Secret
from risiti.rails.wire import Field


class PaystackCredentials(Credentials):
    secret_key: Secret

    def account(self) -> str:
        return self.secret_key.get_secret_value()

    def is_live(self) -> bool | None:
        return {"sk_live_": True, "sk_test_": False}.get(self.secret_key.get_secret_value()[:8])


class Api:
    def __init__(self, credentials: PaystackCredentials, context: Context) -> None:
        self.context = context
        self._base = context.base_url or "https://api.paystack.co"
        self._headers = {"Authorization": f"Bearer {credentials.secret_key.get_secret_value()}"}

    async def send(self, method: str, path: str, **options: Any) -> Response:
        return await call(self.context, method, self._base + path, headers=self._headers, **options)

    async def data(self, method: str, path: str, **options: Any) -> Field:
        return data_of(await self.send(method, path, **options))

    def key(self, reference: str) -> str:
        return f"paystack:{self.context.account}:{reference}"

    def doubt(self, resource: Field) -> Doubt | None:
        if self.context.live and resource["domain"].text() == "test":
            return Doubt("test_money", "Paystack marks it as test money, and this tenant is live.")
        return None


def data_of(response: Response) -> Field:
    if response.status // 100 != 2 or response.json["status"].value is not True:
        raise error_of(response)
    return response.json["data"]


def error_of(response: Response) -> ProviderError:
    code, message = response.json["code"].text(), response.json["message"].text()
    if response.status == 401 or message == "Invalid key":
        return misconfigured(code or "invalid_key", "Paystack refused the secret key.")
    return response.error(code, message)


# Paystack counts in hundredths even for a currency that has none, such as XOF.
def from_wire(amount: Field, currency: str) -> Money:
    return Money.from_major(amount.decimal().scaleb(-2), currency)


def to_wire(amount: Money) -> int:
    return int(amount.major.scaleb(2))
