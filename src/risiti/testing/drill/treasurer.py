"""A treasurer who has the providers settle as faults strike, and who closes the books at the end."""

import asyncio

from risiti.rails.settling import ListsSettlements
from risiti.rails.statements.formats import ReadsStatements
from risiti.testing.drill.business import Business, Connection
from risiti.testing.drill.parts import Drill, Part, Work
from risiti.testing.sandbox.bank.statement import COLUMNS

_REPORT_WALLET_SETTLEMENTS = ("flutterwave", "monnify")
_TOP_UP_MINOR = 5_000_000
_MOST_SETTLEMENTS = 30  # For each connection: a month of daily ones. A longer run makes them larger.


class Treasurer(Part):
    def __init__(self, drill: Drill) -> None:
        super().__init__(drill)
        self._rounds = self._turns = 0
        self._recoverable: list[Connection] = []
        self._settling: list[Connection] = []

    async def prepare(self) -> None:
        await asyncio.gather(*map(self._open_the_books, self.drill.all_businesses))

    def next_round(self) -> list[Work]:
        """Every third turn goes to the wallet where there is one, and the next tops it up."""
        self._rounds += 1
        if self._turns * self.drill.rounds >= self._rounds * _MOST_SETTLEMENTS:
            return []
        self._turns += 1
        for connection in self._recoverable:
            simulator = connection.simulator
            self._settle(
                connection, to_wallet=self._turns % 3 == 0 and simulator.provider in _REPORT_WALLET_SETTLEMENTS
            )
            if self._turns % 3 == 1 and simulator.has_wallet:
                simulator.top_up(connection.account, _TOP_UP_MINOR)
                self.drill.made[f"{simulator.provider} top-up"] += 1
        return []

    async def after_faults(self) -> None:
        for connection in self._settling:
            self._settle(connection)

    async def recover(self) -> None:
        await asyncio.gather(*map(self._close_the_books, self.drill.all_businesses))

    async def _open_the_books(self, business: Business) -> None:
        """A provider that reports settlements only by webhook settles after the faults, and a silent one never."""
        for connection in business.connections.values():
            simulator = connection.simulator
            # Otherwise a long drill would take its opening figure amid money in flight.
            empty = {"amount_minor": 0, "currency": simulator.currency, "at": "2020-01-01T00:00:00Z"}
            await business.merchant.call("POST", f"/v1/connections/{connection.id}/balance/readings", empty)
            if is_recoverable := issubclass(connection.rail, ListsSettlements | ReadsStatements):
                self._recoverable.append(connection)
            if is_recoverable or simulator.can("settled"):
                self._settling.append(connection)
                if simulator.currency not in business.banks:
                    business.banks[simulator.currency] = await business.connect("coop")
                bank = business.banks[simulator.currency]
                simulator.settle_to(connection.account, bank.simulator, bank.account)

    async def _close_the_books(self, business: Business) -> None:
        """Imports the bank's statements, and enters the fees that a provider shows only in its dashboard."""
        call = business.merchant.call
        for currency, bank in business.banks.items():
            if bank.simulator.balance(bank.account):
                form = {"name": f"Treasury {currency}", "currency": currency, "columns": COLUMNS}
                asked = {"connection": bank.id, "mapping": (await call("POST", "/v1/mappings", form))["id"]}
                await call("POST", "/v1/statements", data=bank.simulator.statement(bank.account), params=asked)
        for connection in business.connections.values():
            if fees_minor := sum(moved.unreported_fee_minor for moved in connection.money()):
                fees = {"amount_minor": -fees_minor, "currency": connection.simulator.currency, "kind": "fees"}
                path = f"/v1/connections/{connection.id}/balance/adjustments"
                await call("POST", path, fees | {"reason": "As the dashboard shows them"})

    def _settle(self, connection: Connection, *, to_wallet: bool = False) -> None:
        if connection.simulator.settle(connection.account, to="wallet" if to_wallet else "bank"):
            self.drill.made[f"{connection.simulator.provider} settlement"] += 1
