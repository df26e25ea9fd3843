from typing import Literal, get_args

from pydantic import Field

from risiti.common.fields import Id
from risiti.rails.mtn.markets import MARKETS, SANDBOX
from risiti.rails.rail import Credentials, Secret

Target = Literal[
    "mtnbenin",
    "mtncameroon",
    "mtncongo",
    "mtnghana",
    "mtnguineaconakry",
    "mtnivorycoast",
    "mtnliberia",
    "mtnnigeria",
    "mtnrwanda",
    "mtnsouthafrica",
    "mtnsouthsudan",
    "mtnswaziland",
    "mtnuganda",
    "mtnzambia",
    "sandbox",
]
Host = Literal["proxy.momoapi.mtn.com", "proxy.momoapi.mtn.co.rw", "momoapi.momo.africa"]


class MtnCredentials(Credentials):
    api_user: Id = Field(description="On MTN's new platform this is the User ID.")
    api_key: Secret = Field(description="On MTN's new platform this is the Credential Token.")
    collection_key: Secret = Field(description="The subscription key of the Collection product.")
    disbursement_key: Secret | None = Field(
        None, description="The subscription key of the Disbursement product. Payouts and refunds need it."
    )
    target_environment: Target = Field(
        description="The country of the account, or MTN's sandbox.",
        json_schema_extra={"titles": {name: market.place for name, market in MARKETS.items()}},
    )
    live_host: Host = Field(
        "proxy.momoapi.mtn.com",
        description="MTN gives it with your live keys.",
        json_schema_extra={"titles": {host: host for host in get_args(Host)}},
    )
    callbacks: bool = Field(True, description="Turn them off until MTN has this server's name as your callback host.")

    def account(self) -> str:
        """Each of MTN's platforms knows only the requests that it took, so the host is part of the name."""
        return f"{self.api_user} at {self.target_environment} on {self.live_host}"

    def is_live(self) -> bool | None:
        """A country's name shows no mode, since the simulator answers to it too."""
        return False if self.target_environment == SANDBOX else None
