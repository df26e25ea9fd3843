"""Bills that the ISP sends through Bill Manager. Their payments are reported twice: by it, and by the paybill."""

import asyncio
from collections import defaultdict
from datetime import UTC, datetime

from risiti.testing.drill import mix
from risiti.testing.drill.business import PLAN_MINOR, Business, Connection
from risiti.testing.drill.findings import Findings
from risiti.testing.drill.isp import Isp
from risiti.testing.drill.parts import Drill, Part, Work
from risiti.testing.sandbox.mpesa import Mpesa
from risiti.testing.sandbox.mpesa.bills import Biller

_PAYMENTS_A_BILL, _FEWEST = 500, 4
_UNCONFIRMED = """
    SELECT number FROM bill_acknowledgements AS each
    JOIN receipts ON (receipts.tenant_id, receipts.id) = (each.tenant_id, receipt_id)
    WHERE each.tenant_id = $1 AND NOT confirmed"""


class Bills(Part):
    _business: Business
    _connection: Connection
    _biller: Biller

    def __init__(self, drill: Drill) -> None:
        super().__init__(drill)
        self._every = min(max(drill.payments // _FEWEST, 1), _PAYMENTS_A_BILL)
        self._phones: dict[str, str] = {}
        """By order, without the plus."""
        self._unpaid: list[str] = []
        self._calm: set[str] = set()
        """The codes of the payments that no fault could touch."""

    async def prepare(self) -> None:
        business = self._business = self.drill.part(Isp).business
        connection = self._connection = business.connections["bills"] = await business.connect("mpesa")
        form = {"email": "billing@example.com", "phone": "0700000000"}
        await business.merchant.call("POST", f"/v1/connections/{connection.id}/bill-manager", form)
        assert isinstance(connection.simulator, Mpesa)
        self._biller = connection.simulator.bills.billers[connection.account]
        await self._send()

    def with_payment(self, serial: int) -> list[Work]:
        return [*self._payments(), self._send()] if serial % self._every == 0 else []

    async def after_faults(self) -> None:
        before = len(self._connection.money())
        await asyncio.gather(*self._payments())
        self._calm = {each.number for each in self._connection.money()[before:]}

    async def audit(self, findings: Findings) -> None:
        """The core counts the money and the orders. This checks what Safaricom was asked to tell the payers."""
        wrong, invoices, acknowledged = findings.bills_wrong, defaultdict(list), defaultdict(list)
        for id, invoice in self._biller.invoices.items():
            invoices[invoice["accountReference"]].append((invoice["billedPhoneNumber"][-9:], int(invoice["amount"])))
            if id in self._biller.cancelled:
                wrong.add(f"the bill for {invoice['accountReference']} was cancelled")
        for order, phone in self._phones.items():
            if invoices[order] != [(phone[-9:], PLAN_MINOR // 100)]:
                wrong.add(f"the bills for {order} were {invoices[order]}")
        for each in self._biller.acknowledgements:
            acknowledged[each["transactionId"]].append((each["accountReference"], float(each["paidAmount"])))
        unconfirmed = {row["number"] for row in await self.drill.site.rows(_UNCONFIRMED, self._business.tenant_id)}
        for moved in self._connection.money():
            what, told = f"{moved.number} for {moved.reference}", acknowledged.pop(moved.number, [])
            if not told and moved.number in unconfirmed and moved.number not in self._calm:
                findings.messages_in_doubt.add(f"{what} was not acknowledged, and its bill shows that as unconfirmed")
            elif told != [(moved.reference, moved.amount_minor / 100)]:
                wrong.add(f"{what} was acknowledged {len(told)} times: {told}")
        for code in acknowledged:
            wrong.add(f"{code} was acknowledged, and never paid")

    async def _send(self) -> None:
        business, number = self._business, next(self._business.numbers)
        order, phone = f"BILL{number}", mix.phone_of(self._connection.simulator, number)
        self._phones[order] = phone.removeprefix("+")
        business.orders[self._phones[order]] = order
        self._unpaid.append(order)
        self.drill.made["bill"] += 1
        form = {"reference": order, "amount_minor": PLAN_MINOR, "currency": "KES"}
        await business.merchant.call("POST", "/v1/orders", form)
        bill = {"connection": self._connection.id, "order": order, "title": "Installation", "name": order}
        due = {"phone": phone, "due_date": datetime.now(UTC).date().isoformat()}
        await business.merchant.call("POST", "/v1/bills", bill | due)

    def _payments(self) -> list[Work]:
        """A payer pays once Safaricom has texted them the bill. One in three does so in two parts."""
        arrived = {each["accountReference"] for each in self._biller.invoices.values()}
        due = [order for order in self._unpaid if order in arrived]
        self._unpaid = [order for order in self._unpaid if order not in arrived]
        simulator, account = self._connection.simulator, self._connection.account
        return [
            simulator.deposit(account, PLAN_MINOR * tenths // 10, order, self._phones[order])
            for order in due
            for tenths in self.random.choice(((10,), (10,), (4, 6)))
        ]
