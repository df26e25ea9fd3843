"""The part of Send money that depends on where the money goes. Its inputs come from the rails' corridors."""

from collections.abc import Awaitable, Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field, replace

from risiti.common import countries
from risiti.console.inputs import Input
from risiti.console.request import ConsoleRequest
from risiti.errors import BadGateway, NotFound, SecretLost
from risiti.features.payouts import banks, destinations
from risiti.features.payouts.start import NewPayout
from risiti.rails.banks import KnowsBanks, Listed
from risiti.rails.corridors import Corridor
from risiti.rails.destination import NAMING, Kind, network_title
from risiti.rails.registry import RAILS
from risiti.rails.sending import Sends
from risiti.tenants.connections import ConnectionView

_DIGITS = {"inputmode": "numeric"}
_CHOOSE = {"": "Choose…"}
INPUTS = {
    each.path.removeprefix("destination."): each
    for each in (
        Input("destination.phone", kind="tel"),
        Input("destination.till", "Till number", html=_DIGITS),
        Input("destination.paybill", "Paybill number", html=_DIGITS),
        Input("destination.bank_code", "Bank code", "As the provider lists it."),
        Input("destination.branch_code", "Branch code", "As the provider lists it."),
        Input("destination.account", "Account number"),
        Input("destination.network", "Network", "Ask the recipient. People keep their number when they change."),
        Input("destination.name"),
        Input("destination.first_name"),
        Input("destination.last_name"),
        Input("destination.email", kind="email"),
        Input("destination.contact_phone", "Their phone", kind="tel"),
        Input("destination.address"),
        Input("destination.country", kind="hidden"),
    )
}


@dataclass(frozen=True, slots=True)
class Way:
    """A provider, with one of its corridors if it lists any. Each way has a form of its own."""

    kind: Kind
    provider: str
    corridor: Corridor | None
    connections: dict[str, str]

    @property
    def key(self) -> str:
        return f"{self.provider}-{self.corridor.country}" if self.corridor else self.provider

    @property
    def label(self) -> str:
        title = RAILS[self.provider].title
        return f"{countries.name_of(self.corridor.country)}, by {title}" if self.corridor else title


def ways(connections: Iterable[ConnectionView], currency: str) -> list[Way]:
    """The likeliest comes first: a network's own rail for the usual currency, then any other that pays it."""

    def order(way: Way) -> tuple[bool, bool, str]:
        rail = RAILS[way.provider]
        pays = [way.corridor.currency] if way.corridor else [network.currency for network in rail.networks]
        return currency not in pays, rail.network_for(currency) is None, way.label

    by_provider: dict[str, dict[str, str]] = {}
    for each in connections:
        if each.enabled:
            by_provider.setdefault(each.provider, {})[each.id] = each.name
    return sorted((way for provider, names in by_provider.items() for way in _ways_of(provider, names)), key=order)


def _ways_of(provider: str, connections: dict[str, str]) -> Iterator[Way]:
    rail = RAILS[provider]
    if issubclass(rail, Sends):
        yield from (Way(each.kind, provider, each, connections) for each in rail.corridors)
        yield from (Way(kind, provider, None, connections) for kind in rail.kinds if not rail.corridors)


@dataclass(slots=True)
class Asking:
    """What the page asks for one way."""

    inputs: dict[str, Input]
    hidden: dict[str, str] = field(default_factory=dict)
    banks_first: dict[str, str] = field(default_factory=dict)
    """The banks, if one must be picked before the form can offer its branches."""
    lacks_list: bool = False

    def offer(self, name: str, label: str, options: dict[str, str]) -> None:
        """With no list to choose from, the code is typed."""
        if options:
            choices = options if len(options) == 1 else _CHOOSE | options
            self.inputs[name] = replace(self.inputs[name], label=label, hint=None, options=choices)
        else:
            self.lacks_list = True


async def asking(request: ConsoleRequest, way: Way) -> Asking:
    corridor = way.corridor
    needed = {*NAMING[way.kind], *(corridor.needs if corridor else ())}
    shown = needed if "first_name" in needed else {*needed, "name"}
    asked = Asking({name: replace(each, required=name in needed) for name, each in INPUTS.items() if name in shown})
    networks = corridor.networks if corridor else RAILS[way.provider].brands()
    if way.kind == "phone" and len(networks) > 1:
        # A rail with no corridors may be able to ask its provider for the network.
        options = {"": "Choose…" if corridor else "Not known"} | {name: network_title(name) for name in networks}
        network = replace(INPUTS["network"], options=options, required=corridor is not None)
        asked.inputs = {"phone": asked.inputs["phone"], "network": network} | asked.inputs
    if corridor and len(countries.using(corridor.currency)) > 1:
        asked.hidden["destination.country"] = corridor.country
    if corridor and way.kind == "bank" and issubclass(RAILS[way.provider], KnowsBanks):
        await _offer_banks(request, next(iter(way.connections)), corridor, asked)
    return asked


async def _offer_banks(request: ConsoleRequest, connection_id: str, corridor: Corridor, asked: Asking) -> None:
    names, picked = await _listed(request, connection_id, corridor.country), request.query.get("bank", "")
    if not names or "branch_code" not in corridor.needs:
        asked.offer("bank_code", "Bank", names)
        return
    asked.banks_first = names
    if picked in names:
        asked.inputs["bank_code"] = replace(INPUTS["bank_code"], kind="hidden")
        asked.hidden["destination.bank_code"] = picked
        asked.offer("branch_code", "Branch", await _listed(request, connection_id, corridor.country, picked))


async def _listed(request: ConsoleRequest, connection_id: str, country: str, bank: str | None = None) -> dict[str, str]:
    """The names of the banks, or of one bank's branches, by code. Empty if they cannot be had."""
    engine = request.engine
    with suppress(BadGateway, NotFound, SecretLost):
        connection = await engine.connections.get(request.tenant, connection_id)
        asked: Awaitable[list[Listed]] = (
            banks.branches(engine, connection, country, bank) if bank else banks.of_country(engine, connection, country)
        )
        return {each.code: each.name for each in await asked}
    return {}


async def place_of(request: ConsoleRequest, form: NewPayout) -> dict[str, str | None]:
    """The country, bank and branch by name, for a person to check."""
    connection = await request.engine.connections.get(request.tenant, form.connection)
    if not isinstance(connection.rail, KnowsBanks):
        return {}
    corridor, to = destinations.located(connection, form.currency, form.destination)
    place: dict[str, str | None] = {"country": countries.name_of(corridor.country)}
    if to.bank_code:
        place["bank"] = (await _listed(request, connection.id, corridor.country)).get(to.bank_code)
    if to.branch_code:
        branches = await _listed(request, connection.id, corridor.country, to.bank_code)
        place["branch"] = branches.get(to.branch_code, to.branch_code)
    return place
