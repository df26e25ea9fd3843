"""What a trial will do on a connection: which steps, and with what sums."""

from collections.abc import Callable
from decimal import Decimal
from functools import partial

from pydantic import Field

from risiti.common import countries, phones
from risiti.common.fields import AmountMinor, Brand, CurrencyCode, Email, Form, Id, Phone
from risiti.common.money import Money
from risiti.errors import Invalid
from risiti.features.payments.start import collector
from risiti.features.payouts.destinations import Where, vetted
from risiti.features.trials.model import STEPS, Plan, Way, name_of
from risiti.rails.collecting import Collects
from risiti.rails.exchanges import StepName
from risiti.rails.listing import Lists
from risiti.rails.sending import Sends
from risiti.tenants.connection import Connection

# In major units: the least that the providers in each currency commonly take. In any other currency it is 1.
_SMALLEST = {
    "KES": 10,
    "NGN": 100,
    "UGX": 500,
    "TZS": 1000,
    "RWF": 100,
    "XOF": 200,
    "XAF": 200,
    "MWK": 100,
    "CDF": 500,
    "USD": 2,
}
_MULTIPLES = 1, 10, 100
PAYER: dict[Way, str | None] = {"prompt": "phone", "checkout": "email", "deposit": None}
"""What each way needs to know of whoever pays."""


class TrialOptions(Form):
    phone: Phone | None = Field(None, description="Your own, if the provider prompts a phone.")
    network: Brand | None = Field(None, description="That phone's network, if its number does not show it.")
    email: Email | None = Field(None, description="Your own, if the provider has a hosted checkout.")
    currency: CurrencyCode | None = Field(None, description="Defaults to the account's, or else to your country's.")
    amount_minor: AmountMinor | None = Field(None, description="Defaults to the smallest usual payment.")
    refund: bool = Field(False, description="Also refund the payment.")
    payout: Where | None = Field(None, description="Also send a payout, to this account of your own.")
    payout_amount_minor: AmountMinor | None = Field(None, description="Defaults to the smallest usual payout.")


class NewTrial(TrialOptions):
    connection: Id


def way_of(connection: Connection) -> Way:
    """Raises Invalid for an account that can neither ask for money nor tell whose it is."""
    rail = connection.rail
    if not isinstance(rail, Collects):
        return "deposit"
    try:
        rail.vet_set_up()
    except Invalid:
        if (number := connection.rail.credentials.business_number()) and not number.is_till:
            return "deposit"
        raise
    return rail.style


def plan(connection: Connection, form: TrialOptions) -> Plan:
    rail, way = connection.rail, way_of(connection)
    currency = form.currency or usual_currency(connection, form.phone)
    _require_payer(connection, way, form)
    phone = form.phone and phones.of_wallet(form.phone, currency, connection.country)

    def vet_payment(amount: Money) -> None:
        if way == "deposit" or not isinstance(rail, Collects):
            return
        if phone and form.network:
            rail.vet_on_network(amount, phone, form.network)
        else:
            rail.vet(amount, phone)

    if (form.refund or form.payout) and not isinstance(rail, Sends):
        raise Invalid(
            "refund" if form.refund else "payout", f"is not possible: Risiti sends no money through {name_of(rail)}."
        )
    if form.payout_amount_minor and not form.payout:
        raise Invalid("payout", "is needed with payout_amount_minor.")
    payout_minor = None
    if to := form.payout:
        payout_minor = _sum(form.payout_amount_minor, currency, lambda amount: vetted(connection, amount, to))
    offered: dict[StepName, bool] = {
        "decline": way != "deposit",
        "query": way != "deposit",
        "pull": isinstance(rail, Lists),
        "refund": form.refund,
        "payout": form.payout is not None,
    }
    return Plan(
        way=way,
        steps=[step for step in STEPS if offered.get(step, True)],
        currency=currency,
        amount_minor=_sum(form.amount_minor, currency, vet_payment),
        phone=phone,
        network=form.network,
        email=form.email,
        payout=form.payout,
        payout_minor=payout_minor,
    )


def _require_payer(connection: Connection, way: Way, form: TrialOptions) -> None:
    title = name_of(connection.rail)
    needed = PAYER[way]
    if needed and not getattr(form, needed):
        raise Invalid(needed, f"is needed for a trial of {title}. Give your own.")
    for name, of_way in (("phone", "prompt"), ("network", "prompt"), ("email", "checkout")):
        if getattr(form, name) and way != of_way:
            raise Invalid(name, f"is not used in a trial of {title}, which is paid by a {way}.")


def usual_currency(connection: Connection, phone: str | None = None) -> str:
    """The first that the account takes: its country's, one of its networks', or that of a gateway or a sandbox."""
    rail = connection.rail
    at_home = countries.currency_of(connection.country)
    if len(on_networks := {network.currency for network in rail.networks}) == 1:
        return on_networks.pop()
    for currency in filter(None, (at_home, *sorted(on_networks), "NGN", "EUR")):
        try:
            wallet = phone and phones.of_wallet(phone, currency, connection.country)
            _sum(None, currency, partial(collector(connection).vet, phone=wallet))
        except Invalid:
            continue
        return currency
    return at_home or "USD"  # The refusal of it then says what the provider takes.


def _sum(given_minor: int | None, currency: str, vet: Callable[[Money], object]) -> int:
    """The one that was given, or else the first small one that the rail does not refuse."""
    smallest = Money.from_major(Decimal(_SMALLEST.get(currency, 1)), currency).minor
    refusals = []
    for minor in [given_minor] if given_minor else [smallest * times for times in _MULTIPLES]:
        try:
            vet(Money(minor, currency))
        except Invalid as refusal:
            refusals.append(refusal)
        else:
            return minor
    raise refusals[-1]
