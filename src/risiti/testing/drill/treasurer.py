"""A treasurer who has the providers settle as faults strike, and who closes the books at the end."""

from risiti.rails.settling import ListsSettlements
from risiti.rails.statements.formats import ReadsStatements
from risiti.testing.drill.traffic import Connection, Traffic
from risiti.testing.sandbox.bank.statement import COLUMNS

_REPORT_WALLET_SETTLEMENTS = ("flutterwave", "monnify")
_TOP_UP_MINOR = 5_000_000


class Treasurer:
    def __init__(self, traffic: Traffic) -> None:
        self.banks: dict[str, Connection] = {}
        """By currency. No customer pays into them."""
        self._traffic = traffic
        self._rounds = 0
        self._recoverable: list[str] = []
        self._settling: list[str] = []

    async def prepare(self) -> None:
        """A provider that reports settlements only by webhook settles after the faults, and a silent one never."""
        for name, connection in self._traffic.connections.items():
            # Otherwise a long drill would take its opening figure amid money in flight.
            empty = {"amount_minor": 0, "currency": connection.simulator.currency, "at": "2020-01-01T00:00:00Z"}
            await self._traffic.merchant.call("POST", f"/v1/connections/{connection.id}/balance/readings", empty)
            if issubclass(connection.rail, ListsSettlements | ReadsStatements):
                self._recoverable.append(name)
            if name in self._recoverable or connection.simulator.can("settled"):
                self._settling.append(name)
        for name in self._settling:
            connection = self._traffic.connections[name]
            simulator = connection.simulator
            if simulator.currency not in self.banks:
                self.banks[simulator.currency] = await self._traffic.connect("coop")
            bank = self.banks[simulator.currency]
            simulator.settle_to(connection.account, bank.simulator, bank.account)

    def next_round(self) -> None:
        """Every third round goes to the wallet where there is one, and the next tops it up."""
        self._rounds += 1
        for name in self._recoverable:
            connection = self._traffic.connections[name]
            simulator = connection.simulator
            self._settle(name, to_wallet=self._rounds % 3 == 0 and name in _REPORT_WALLET_SETTLEMENTS)
            if self._rounds % 3 == 1 and simulator.has_wallet:
                simulator.top_up(connection.account, _TOP_UP_MINOR)
                self._traffic.made[f"{name} top-up"] += 1

    def settle_the_rest(self) -> None:
        for name in self._settling:
            self._settle(name)

    async def close_the_books(self) -> None:
        """Imports the bank's statements, and enters the fees that a provider shows only in its dashboard."""
        call = self._traffic.merchant.call
        for currency, bank in self.banks.items():
            form = {"name": f"Treasury {currency}", "currency": currency, "columns": COLUMNS}
            asked = {"connection": bank.id, "mapping": (await call("POST", "/v1/mappings", form))["id"]}
            await call("POST", "/v1/statements", data=bank.simulator.statement(bank.account), params=asked)
        for connection in self._traffic.connections.values():
            if fees_minor := sum(moved.unreported_fee_minor for moved in connection.money()):
                fees = {"amount_minor": -fees_minor, "currency": connection.simulator.currency, "kind": "fees"}
                path = f"/v1/connections/{connection.id}/balance/adjustments"
                await call("POST", path, fees | {"reason": "As the dashboard shows them"})

    def _settle(self, name: str, *, to_wallet: bool = False) -> None:
        connection = self._traffic.connections[name]
        if connection.simulator.settle(connection.account, to="wallet" if to_wallet else "bank"):
            self._traffic.made[f"{name} settlement"] += 1
