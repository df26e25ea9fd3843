"""A form on a page: its one-time token, and what to show again after a refusal."""

import hmac
import re
import secrets
from collections.abc import Mapping
from dataclasses import dataclass, field
from decimal import Decimal

from risiti.common import countries, fields
from risiti.common.money import Money, exponent
from risiti.console import words
from risiti.errors import Forbidden, Invalid, Refusal

# A lone letter after the number is no currency: 5K means thousands, even where K is the kwacha.
_AMOUNT = re.compile(
    r"(?P<before>[^\d,()+-]*)(?P<whole>[0-9]{1,3}(?:[, ][0-9]{3})+|[0-9]+)(?P<decimals>\.[0-9]+)?"
    r"(?!\s*[A-Za-z]\.?$)(?P<after>[^\d,]*)"
)


class _Currency(fields.Form):
    currency: fields.CurrencyCode


class StaleForm(Forbidden):
    code = "stale-form"

    def __init__(self) -> None:
        super().__init__("That form was out of date, so nothing was done. Please fill it in again.")


class ChangedMeanwhile(Invalid):
    """Someone else changed these inputs' fields while the page was open."""

    status = 409


class NothingChanged(Refusal):
    def __init__(self) -> None:
        super().__init__("You changed nothing, so there was nothing to save.")


def new_token(secret: str) -> str:
    """The nonce identifies one form on one page. The signature ties it to one browser, which stops CSRF."""
    return _signed(secret, secrets.token_hex(16))


def nonce_of(token: str, secret: str) -> str:
    nonce = token.partition(".")[0]
    if not hmac.compare_digest(token.encode(), _signed(secret, nonce).encode()):
        raise StaleForm
    return nonce


def _signed(secret: str, nonce: str) -> str:
    return f"{nonce}.{hmac.digest(secret.encode(), nonce.encode(), 'sha256')[:16].hex()}"


def minor_units(typed: str, currency: str, name: str = "amount") -> int:
    if not (match := _AMOUNT.fullmatch(typed.strip())):
        raise Invalid(name, "must be a number such as 1,500 or 1500.50.")
    currency = fields.parse(_Currency, {"currency": currency} if currency else {}).currency
    whole, decimals = re.sub("[, ]", "", match["whole"]), match["decimals"] or ""
    try:
        # Trailing zeros count, since someone who marks thousands with a point does not mean five by 5.000.
        if len(decimals[1:]) > max(exponent(currency), 2):
            raise ValueError(f"it has more decimal places than {currency} has")
        for sign in filter(None, (match["before"].strip(), match["after"].strip())):
            if not countries.is_sign_of(sign, currency):
                raise ValueError(f"it must be in {currency}, and has {sign[:12]} beside it")
        return Money.from_major(Decimal(whole + decimals), currency).minor
    except ValueError as error:
        raise Invalid(name, f"cannot be used: {error}.") from None


@dataclass
class Refused:
    """A refused submission. Each problem is shown once: beside its field, else above its form, else atop the page."""

    refusal: Refusal
    form: str
    typed: Mapping[str, str]
    token: str | None
    names: Mapping[str, str] = field(default_factory=dict)
    problems: dict[str, str] = field(init=False)

    def __post_init__(self) -> None:
        named = self.refusal.problems if isinstance(self.refusal, Invalid) else [("", self.refusal.detail)]
        self.problems = dict(_at_input(name, self._plain(problem)) for name, problem in named)

    def _plain(self, problem: str) -> str:
        """What someone else typed into a field is quoted as it is."""
        return problem if isinstance(self.refusal, ChangedMeanwhile) else words.plain(problem, self.names)

    def rest(self) -> list[str]:
        left, self.problems = self.problems, {}
        return [sentence(words.label(name.rpartition(".")[2]), problem) for name, problem in left.items()]


def _at_input(name: str, problem: str) -> tuple[str, str]:
    """A refusal names the API's field, such as `amount_minor` or `types.0`. A form has `amount` and `types`."""
    parent, _, last = name.rpartition(".")
    if parent and last.isdecimal():
        return parent, sentence(f"Line {int(last) + 1}", problem)
    return name.removesuffix("_minor"), problem


def sentence(label: str, problem: str) -> str:
    """Joins a label to a problem. Most start in lower case ("is needed"), and some are whole sentences."""
    text = f"{label}: {problem}" if label and problem[:1].isupper() else f"{label} {problem}".strip()
    return text[:1].upper() + text[1:] + ("" if text.endswith((".", "?")) else ".")


@dataclass(frozen=True, slots=True)
class OpenForm:
    """A form that is being drawn, as the macros in `ui.html` see it."""

    name: str
    number: int
    token: str
    refused: Refused | None

    def id(self, field: str) -> str:
        return f"f{self.number}-{field}"

    def value(self, field: str, default: object = None) -> object:
        if self.refused:
            return self.refused.typed.get(field, "")
        return "" if default is None else default

    def was(self, field: str, stored: str) -> str:
        """What the person last saw as stored. A refusal leaves that as it was, unless it told them of the change."""
        if not self.refused:
            return stored
        refusal = self.refused.refusal
        is_told = isinstance(refusal, ChangedMeanwhile) and field in dict(refusal.problems)
        return stored if is_told else self.refused.typed.get(f"_was:{field}", "")

    def problem(self, field: str, label: str) -> str | None:
        problem = self.refused.problems.pop(field, None) if self.refused else None
        return problem and sentence(label, problem)
