"""Flutterwave's API: its key, its envelope and its pages."""

from collections.abc import AsyncIterator
from datetime import UTC, datetime, timedelta
from itertools import count
from typing import Annotated, Any

import pydantic

from risiti.common.fields import UNSPACED, CountryCode, Name
from risiti.rails.calls import ProviderError, Response, call, misconfigured, reading
from risiti.rails.keys import local_key
from risiti.rails.listing import Turn
from risiti.rails.rail import Context, Credentials, Secret
from risiti.rails.wire import Field

CURRENCIES = ("NGN", "GHS", "KES", "UGX", "TZS", "RWF", "ZAR", "ZMW", "MWK", "EGP", "XOF", "XAF", "USD", "EUR", "GBP")
NOT_ALLOW_LISTED = "ip_not_allowed"

_Digits = Annotated[str, pydantic.StringConstraints(pattern=r"^\+?[0-9]{8,15}$"), UNSPACED]


class FlutterwaveCredentials(Credentials):
    secret_key: Secret
    secret_hash: Secret
    """Chosen by the merchant in the dashboard. Every webhook bears it as it is."""
    sender_name: Name | None = pydantic.Field(None, description="Your business's name, for Kenya and Tanzania.")
    sender_country: CountryCode | None = pydantic.Field(None, description="Its country's two letters, such as KE.")
    sender_phone: _Digits | None = pydantic.Field(None, description="With its country code, for payouts to Kenya.")
    sender_address: Name | None = pydantic.Field(None, description="For payouts to banks in Tanzania.")

    def is_live(self) -> bool | None:
        return {"FLWSECK": True, "FLWSECK_TEST": False}.get(self.secret_key.get_secret_value().partition("-")[0])


class Api:
    def __init__(self, credentials: FlutterwaveCredentials, context: Context, turn: Turn | None = None) -> None:
        self.context = context
        self._turn = turn
        self._base = (context.base_url or "https://api.flutterwave.com").removesuffix("/v3") + "/v3"
        self._headers = {"Authorization": f"Bearer {credentials.secret_key.get_secret_value()}"}

    async def send(self, method: str, path: str, **options: Any) -> Response:
        if self._turn:
            await self._turn()
        return await call(self.context, method, self._base + path, headers=self._headers, **options)

    async def find(self, path: str, **params: str) -> Field | None:
        """None if Flutterwave knows of no such thing, which it says in words, under 400 or 404."""
        response = await self.send("GET", path, params=params)
        if response.status in (400, 404) and any(words in said_in(response) for words in ("not found", "was found")):
            return None
        return data_of(response)

    async def pages(self, path: str, within: str | None = None, **params: str) -> AsyncIterator[list[Field]]:
        """Newest first, so a row that arrives meanwhile repeats another and hides none.

        `within` names the field that has the rows, in a reply that is not a list itself.
        """
        for page in count(1):
            response = await self.send("GET", path, params={**params, "page": page})
            data = data_of(response)
            if not (rows := (data[within] if within else data).each()):
                return
            yield rows
            total = response.json["meta"]["page_info"]["total_pages"]
            with reading():
                if not total or page >= total.decimal():
                    return

    async def first(self, path: str, field: str, value: str, **params: str) -> Field | None:
        """Trusts no filter: one that Flutterwave ignored would give us someone else's row."""
        async for rows in self.pages(path, None, **params):
            for row in rows:
                if row[field].text() == value:
                    return row
        return None

    def reference_key(self, issuer: str, reference: str) -> str:
        """For a name that means something in this account alone. Flutterwave's own ids are never shared."""
        return local_key(issuer, self.context.account, reference)


def days(since: datetime, until: datetime) -> dict[str, str]:
    """A day wider each way: the zone of these dates is not documented, nor whether the last one counts."""
    margin = timedelta(days=1)
    return {
        "from": f"{(since - margin).astimezone(UTC):%Y-%m-%d}",
        "to": f"{(until + margin).astimezone(UTC):%Y-%m-%d}",
    }


def serial(field: Field) -> str:
    """One of Flutterwave's ids, fit to put in a path."""
    if not ((id := field.id()).isascii() and id.isdecimal()):
        raise ValueError(f"{field.name} is not a number")
    return id


def said_in(response: Response) -> str:
    return (response.json["message"].text() or "").lower()


def data_of(response: Response) -> Field:
    if response.status // 100 != 2 or response.json["status"].value != "success":
        raise error_of(response)
    return response.json["data"]


def error_of(response: Response) -> ProviderError:
    if response.status == 401:
        return misconfigured("invalid_key", "Flutterwave refused the secret key.")
    if response.status < 500 and "ip whitelisting" in said_in(response):
        return misconfigured(NOT_ALLOW_LISTED, "Add this server's address to the IP whitelist at Flutterwave.")
    # Behind a vague message, the real reason can be a string in `data`.
    return response.error(response.json["code"].text(), response.json["data"].text() or response.json["message"].text())
