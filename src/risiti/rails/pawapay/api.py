"""pawaPay's API: its token, the three calls that move money, and the call that says what became of each."""

from typing import Any

from risiti.common.money import Money
from risiti.rails.calls import ProviderError, Response, before_sending, call, misconfigured, reading, unknown
from risiti.rails.pawapay import failures
from risiti.rails.pawapay.operators import Operation
from risiti.rails.rail import Context, Credentials, Secret
from risiti.rails.wire import Field

_LIVE = "https://api.pawapay.io"
_SANDBOX = "https://api.sandbox.pawapay.io"


class PawaPayCredentials(Credentials):
    api_token: Secret


class Api:
    def __init__(self, credentials: PawaPayCredentials, context: Context) -> None:
        self._context = context
        self._base = (context.base_url or (_LIVE if context.live else _SANDBOX)).removesuffix("/v2") + "/v2"
        self._headers = {"Authorization": f"Bearer {credentials.api_token.get_secret_value()}"}

    async def get(self, path: str) -> Field:
        response = await self._send("GET", path)
        if response.status != 200 or not response.json:
            raise _error(response)
        return response.json

    async def start(self, operation: Operation, id: str, amount: Money, **fields: Any) -> None:
        """Returns only if pawaPay has accepted this very request. It refuses most things under HTTP 200."""
        # pawaPay's pattern for an amount forbids zeros at the end of its decimals.
        body = {f"{operation}Id": id, "amount": f"{amount.major.normalize():f}", "currency": amount.currency, **fields}
        response = await self._send("POST", f"/{operation}s", json=body)
        status = response.json["status"].text() if response.status == 200 else None
        if status == "DUPLICATE_IGNORED":
            raise unknown(status, "pawaPay has this request already, and the first one stands.")
        if status != "ACCEPTED":
            raise _error(response)

    async def find(self, operation: Operation, id: str) -> Field | None:
        """None if pawaPay never took it. That is said under HTTP 200, so a 404 is only a wrong address."""
        answer = await self.get(f"/{operation}s/{id}")
        with reading():
            if answer["status"].id() == "NOT_FOUND":
                return None
            if answer["data"][f"{operation}Id"].id().lower() != id:
                raise ValueError(f"it is about another {operation}")
        return answer["data"]

    async def predict_operator(self, phone: str) -> str:
        with before_sending(), reading():
            response = await self._send("POST", "/predict-provider", json={"phoneNumber": phone.removeprefix("+")})
            if response.status == 200 and response.json["provider"]:
                return response.json["provider"].id()
            code, detail = failures.reason_in(response.json)
            if response.status in (200, 400) and code and code.startswith("INVALID_"):  # We sent only the number.
                raise ProviderError(failures.of_refusal("INVALID_PHONE_NUMBER", detail))
            raise _error(response)

    async def _send(self, method: str, path: str, **options: Any) -> Response:
        return await call(self._context, method, self._base + path, headers=self._headers, **options)


def _error(response: Response) -> ProviderError:
    """Only pawaPay's own reason makes a refusal final. `UNKNOWN_ERROR` is none, even beside `REJECTED`."""
    code, detail = failures.reason_in(response.json)
    if code == "UNKNOWN_ERROR":
        return unknown(code, detail)
    if code and response.status in (401, 403):
        return misconfigured(code, detail or code)
    is_rejection = response.status == 200 and response.json["status"].text() in ("REJECTED", None)
    if code and (is_rejection or response.status == 400):
        return ProviderError(failures.of_refusal(code, detail))
    return response.error(code, detail)
