from typing import Annotated, Self

from pydantic import Field, StringConstraints, field_validator, model_validator

from risiti.common.fields import UNSPACED
from risiti.rails.bank.mapping import PRESETS, Mapping
from risiti.rails.bank.proofs import Agreed, Proof
from risiti.rails.rail import Credentials

Number = Annotated[str, StringConstraints(to_upper=True, pattern=r"^[A-Za-z0-9]{3,34}$"), UNSPACED]


class BankCredentials(Agreed, Credentials):
    preset: str | None = Field(None, json_schema_extra={"enum": list(PRESETS)})
    mapping: Mapping | None = Field(None, description="For a bank that has no preset.")
    account_number: Number
    other_numbers: list[Number] = Field([], max_length=100, description="Tills and paybills that pay into it.")
    reject_unknown_accounts: bool = Field(False, description="For a bank that asks before it takes the money.")

    @field_validator("preset")
    @classmethod
    def _is_known(cls, preset: str | None) -> str | None:
        if preset is not None and preset not in PRESETS:
            raise ValueError(f"is not one of {', '.join(PRESETS)}")
        return preset

    @model_validator(mode="after")
    def _can_authenticate(self) -> Self:
        if (self.preset is None) == (self.mapping is None):
            raise ValueError("need either a preset or a mapping")
        if self.bank.proofs and not self.proofs:
            choices = dict.fromkeys(" and ".join(proof.needs) for proof in self.bank.proofs)
            raise ValueError(f"need {', or '.join(choices)} for this bank")
        if any(feed.login for feed in self.bank.feeds) and not (self.username and self.password):
            raise ValueError("need username and password for this bank")
        if any(feed.hash for feed in self.bank.feeds) and not self.secret_key:
            raise ValueError("need secret_key for this bank")
        return self

    @property
    def bank(self) -> Mapping:
        return self.mapping or PRESETS[str(self.preset)]

    @property
    def proofs(self) -> list[Proof]:
        """Those that can be checked. One whose secret is unset must not pass on an empty header."""
        return [proof for proof in self.bank.proofs if all(getattr(self, name) for name in proof.needs)]

    def account(self) -> str:
        return self.account_number

    def is_ours(self, number: str) -> bool:
        return number.upper() in (self.account_number, *self.other_numbers)
