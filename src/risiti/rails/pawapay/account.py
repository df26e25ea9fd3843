"""What pawaPay says of the merchant's account: its wallets, and how it is set up."""

from collections import defaultdict
from decimal import Decimal

from risiti.common.money import CURRENCIES, Money
from risiti.rails.calls import reading
from risiti.rails.own_money import Balance
from risiti.rails.rail import Finding
from risiti.rails.wire import Field

_SIGNED_ONLY = "The account takes only signed requests, which Risiti does not send. Switch that off in its dashboard."
_OUTAGES = {"CLOSED": "refuses", "DELAYED": "queues"}


def balances(answer: Field) -> list[Balance]:
    """There is a wallet for each country, so XAF and XOF can have several. Fees leave them finer than the currency."""
    sums = defaultdict[str, Decimal](Decimal)
    with reading():
        if not isinstance(answer["balances"].value, list):
            raise ValueError("balances is missing or malformed")
        for wallet in answer["balances"].each():
            sums[wallet["currency"].id()] += wallet["balance"].decimal()
        return [
            Balance(currency=currency, spendable_minor=Money.rounded(major, currency).minor, rest_minor=0)
            for currency, major in sums.items()
            if currency in CURRENCIES
        ]


def findings(configuration: Field, webhook_url: str) -> list[Finding]:
    """From the answer of `active-conf`."""
    offers = [
        (f"{provider['provider'].text()} ({currency['currency'].text()})", name, terms)
        for country in configuration["countries"].each()
        for provider in country["providers"].each()
        for currency in provider["currencies"].each()
        for name, terms in _operations(currency["operationTypes"])
        if name in ("DEPOSIT", "PAYOUT", "REFUND")
    ]
    found = [Finding("credentials", True, "pawaPay accepts the API token.")]
    if configuration["signatureConfiguration"]["signedRequestsOnly"].value is True:
        found.append(Finding("signatures", False, _SIGNED_ONLY))
    if not offers:
        return [*found, Finding("operators", False, "The account has no operator switched on. Ask pawaPay for one.")]
    operators = ", ".join(dict.fromkeys(operator for operator, _, _ in offers))
    found.append(Finding("operators", True, f"The account has {operators}."))
    if outages := [
        f"{operator} {verb} {name.lower()}s"
        for operator, name, terms in offers
        if (verb := _OUTAGES.get(terms["status"].text() or ""))
    ]:  # They pass by themselves, so they are no fault of the connection.
        found.append(Finding("outages", True, f"For now, {'; '.join(outages)}."))
    if astray := sorted({name.lower() for _, name, terms in offers if terms["callbackUrl"].value != webhook_url}):
        advice = f"Set the callback URL for {' and '.join(f'{name}s' for name in astray)} to this connection's"
        return [*found, Finding("callbacks", False, f"{advice} webhook URL. Until then, results come only by polling.")]
    return [*found, Finding("callbacks", True, "pawaPay sends its callbacks to this connection.")]


def _operations(types: Field) -> list[tuple[str | None, Field]]:
    """The schema has an object by name. The example beside it has a list, of such objects or of named ones."""
    found: list[tuple[str | None, Field]] = []
    for each in types.each():
        if each["operationType"]:
            found.append((each["operationType"].text(), each))
        elif isinstance(each.value, dict):
            found += [(name, each[name]) for name in each.value]
    return found
