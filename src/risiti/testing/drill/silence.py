"""After the faults, a sale and a payout of each kind get their replies and none of their callbacks.

While faults strike, the audit must allow that a request or a reply was lost. Here neither can be, so it allows nothing.
"""

import asyncio

from risiti.testing.drill.mix import MIX
from risiti.testing.drill.parts import Part
from risiti.testing.drill.site import until

_SENT_WITHIN_SECONDS = 10


class Silence(Part):
    async def after_faults(self) -> None:
        drill, business = self.drill, self.drill.businesses[-1]

        async def all_payouts_left() -> bool:
            return not await drill.site.rows("SELECT FROM payouts WHERE status = 'pending'")

        drill.network.drops_everything = True
        sales = [business.sell(name, refund=True) for kind, name in MIX if kind in ("prompt", "checkout")]
        await asyncio.gather(*sales, business.pay_out_every_way())
        await until(all_payouts_left, _SENT_WITHIN_SECONDS)
        await asyncio.sleep(0.2)  # A payout is marked just before its request leaves.
        await drill.sandbox.until_idle()
        drill.network.drops_everything = False
        drill.made["sale with no callback"] += len(sales)
