"""One customer's random history. Each step is done to the real engine, and all but the slips to the model too."""

from copy import deepcopy
from dataclasses import dataclass, field
from datetime import datetime

from risiti.common.clock import iso
from tests.features.subscriptions.model.office import Account, LineSeen, Seen
from tests.features.subscriptions.model.paid_time import DAY, HOUR, Customer, Plan

PLANS = (
    Plan("Weekly", 15_000, 7),
    Plan("Fortnight", 69_900, 14, grace=2 * DAY),
    Plan("Thirty days", 100_000, 30),
    Plan("Monthly", 150_000, None),
    Plan("Fast", 349_900, None, grace=DAY),
)


@dataclass
class Payment:
    receipt: str
    left: int


@dataclass
class Slip:
    kind: str
    correct: object
    meanwhile: list = field(default_factory=list)
    # For money that reaches its owner late: the history in which it came on time, and how long they had without it.
    on_time: Customer | None = None
    served_until: datetime | None = None


class History:
    def __init__(self, office, number, random, now):
        self.account, self.random, self.model = Account(office, number), random, Customer(now)
        self.money = 0  # All that the customer has been credited, rightly or not, less what was taken away.
        self.payments, self.story, self.slip = [], [], None
        self.corrected = None  # The slip that the last step put right.
        self.is_modelled = True  # Until a correction that need not end like its twin.
        self.has_named_a_line = self.has_had_credit = False
        # Most faults show only near an end, so most customers put off paying, and are on short plans.
        self.pays_ahead = random.random() < 0.3

    def tell(self, what):
        self.story.append(f"{self.model.now:%d %b %H:%M} {what}")

    def pass_time(self, until):
        self.model.pass_time(until)
        if self.slip and self.slip.on_time:
            self.slip.on_time.pass_time(until)

    async def begin(self):
        balance = self.random.choice((0, 0, self.random.randrange(300_000 if self.pays_ahead else 15_000)))
        typed = balance * 10 if self.random.random() < 0.5 else balance
        self.tell(f"opening balance {balance}, typed as {typed}")
        await self.account.bring_in(typed)
        self.money = typed
        self.model.add_credit(balance)
        if typed != balance:
            self.slip = Slip("opening balance", lambda: self._adjust(balance - typed))
        for _ in range(self.random.choice((1, 1, 1, 2, 2))):
            plan, hours = self._any_plan(PLANS), self.random.randrange(-10 * 24, (45 if self.pays_ahead else 10) * 24)
            paid_until = self.random.choice((None, self.model.now + hours * HOUR, self.model.now + hours * HOUR))
            self.tell(f"subscribes to {plan.name}, paid until {paid_until}")
            await self.account.subscribe(plan, paid_until)
            self.model.subscribe(plan, paid_until)

    async def step(self, *, is_outage, is_last):
        if is_outage:
            # The staff wait until the network is back.
            self._note("outage")
            await self.random.choice((self.pay, self.pay, self.wait))()
        elif self.slip and (is_last or self.random.random() < (0.6 if self.slip.meanwhile else 0.2)):
            self.tell(f"CORRECTS {self.slip.kind}")
            await self.slip.correct()
            self.corrected, self.slip = self.slip, None
        else:
            steps = {self.pay: 8, self.wait: 2, self.reverse: 2, self.change_plan: 3, self.give: 1, self.cancel: 1}
            if self.slip:  # A slip that only payments follow is the common case, and is checked most strictly.
                steps[self.pay] = 24
            elif not is_last:
                steps |= {self.mistype_cash: 2, self.give_a_year: 1}
                steps |= {self.get_anothers_money: 1 if self._is_putting_off() else 4, self.lose_money_to_another: 1}
            await self.random.choices(list(steps), list(steps.values()))[0]()

    def _note(self, what):
        if self.slip:
            self.slip.meanwhile.append(what)

    def _any_line(self):
        index = self.random.randrange(len(self.model.lines))
        return index, self.model.lines[index]

    def _any_plan(self, plans):
        return self.random.choices(plans, [1 if self.pays_ahead else 30 / (each.days or 30) for each in plans])[0]

    def _is_putting_off(self):
        soon = self.model.now + 2 * DAY
        return not self.pays_ahead and all(line.end and line.end > soon for line in self.model.lines)

    def _any_amount(self):
        """In whole shillings, as M-Pesa has them."""
        price, together = self._any_line()[1].on_sale.price, sum(line.on_sale.price for line in self.model.lines)
        due = price - self.model.credit
        ahead = (2 * price, self.random.randrange(price * 3)) if self.pays_ahead else ()
        amount = self.random.choice((price, price, due, together, self.random.randrange(price), *ahead))
        return -(-max(amount, 100) // 100) * 100

    async def wait(self):
        pass

    async def pay(self):
        if self._is_putting_off():
            return
        amount, (index, line), how = self._any_amount(), self._any_line(), self.random.randrange(5)
        named = index if how < 2 and line.enabled and len(self.model.lines) > 1 else None
        self.tell(f"pays {amount}, naming line {named}")
        if named is not None:
            self.has_named_a_line = True
            receipt = await self.account.pay_for(named, amount)
        else:
            receipt = await (self.account.pay_cash if how < 3 else self.account.pay_by_mpesa)(amount)
        self.money += amount
        self.payments.append(Payment(receipt, amount))
        self.model.pay(amount, receipt, named)
        if self.slip and self.slip.on_time:
            self.slip.on_time.pay(amount, receipt, named)
        self._note("pay")

    async def reverse(self):
        if not (payments := [each for each in self.payments[-3:] if each.left]):
            return
        payment = self.random.choice(payments)
        amount = self.random.choice((payment.left, self.random.randint(1, payment.left)))
        self.tell(f"{amount} of {payment.left} goes back")
        await self.account.to_receipt(payment.receipt, "reverse", amount_minor=amount)
        payment.left -= amount
        self.money -= amount
        self.model.reverse(amount, payment.receipt, is_whole=not payment.left)
        self._note("reverse")

    async def change_plan(self):
        (index, line), when = self._any_line(), self.random.choice(("now", "now", "period_end"))
        plan = self._any_plan([each for each in PLANS if each != line.on_sale])
        if line.enabled:
            self.tell(f"line {index} changes to {plan.name}, {when}")
            await self.account.change(index, plan=self.account.office.plan_ids[plan.name], when=when)
            is_now = when == "now" and plan != line.plan
            (self.model.change_plan if is_now else self.model.change_plan_at_period_end)(index, plan)
            self._note("plan")

    async def give(self):
        (index, line), days = self._any_line(), self.random.randint(1, 5)
        if line.enabled:
            self.tell(f"line {index} is given {days} days")
            await self.account.to_line(index, "extend", period=f"P{days}D")
            self.model.give(index, days * DAY)
            self._note("give")

    async def cancel(self):
        cancelled = [each for each in enumerate(self.model.lines) if not each[1].enabled]
        index, line = cancelled[0] if cancelled else self._any_line()
        self.tell(f"line {index} is {'cancelled' if line.enabled else 'restored'}")
        await self.account.change(index, enabled=not line.enabled)
        (self.model.cancel if line.enabled else self.model.restore)(index)
        self._note("cancel")

    # Slips. The model never hears of credit or time that was too much, and gets what was missing when it is put right.

    async def _adjust(self, amount):
        await self.account.adjust(amount)
        self.money += amount

    async def mistype_cash(self):
        right = self._any_amount()
        typed = self.random.choice((right * 10, right + self._any_amount(), right // 10))
        self.tell(f"SLIP: pays {right}, typed as {typed}")
        receipt = await self.account.pay_cash(typed)
        self.money += typed

        async def correct():
            await self.account.to_receipt(receipt, "correct", amount_minor=right)
            self.money += right - typed
            self.payments.append(Payment(receipt, right))
            if typed < right:
                self.model.pay_the_rest(right - typed, right, receipt)

        self.slip = Slip("too much cash", correct) if typed > right else self._late("too little cash", correct, right)
        self.model.pay(min(right, typed), receipt)

    async def get_anothers_money(self):
        amount = self._any_amount()
        self.tell(f"SLIP: gets a neighbour's {amount}")
        receipt = await self.account.pay_cash(amount)
        self.money += amount

        async def correct():
            await self.account.to_receipt(receipt, "assign", customer="NEIGHBOUR")
            self.money -= amount

        self.slip = Slip("another's money", correct)

    async def lose_money_to_another(self):
        amount = self._any_amount()
        self.tell(f"SLIP: pays {amount}, entered for a neighbour")
        receipt = await self.account.pay_cash(amount, "NEIGHBOUR")

        async def correct():
            await self.account.to_receipt(receipt, "assign", customer=self.account.id)
            self.money += amount
            self.payments.append(Payment(receipt, amount))
            self.model.pay(amount, receipt)

        self.slip = self._late("money astray", correct, amount)

    def _late(self, kind, correct, amount):
        on_time, end = deepcopy(self.model), self.model.lines[0].end
        on_time.pay(amount, kind)
        return Slip(kind, correct, on_time=on_time, served_until=end)

    async def give_a_year(self):
        index, line = self._any_line()
        if line.enabled and self.is_modelled:  # The clerk takes the right end from the model.
            self.tell(f"SLIP: line {index} is given a year for a day")
            await self.account.to_line(index, "extend", period="P1Y")
            self.model.give(index, DAY)
            self.slip = Slip("a year", lambda: self.account.to_line(index, "set-end", until=iso(line.end)))

    def must_equal_twin(self, slip):
        """The exceptions are those under "When it cannot be as if it never happened" in docs/guides/corrections.md."""
        (line, *others), meanwhile = self.model.lines, [each for each in slip.meanwhile if each != "pay"]
        if others:  # Money stays with the line that it went to.
            return False
        if slip.on_time:  # Someone who was offline for want of the money gets its time from the correction on.
            return not meanwhile and slip.served_until is not None and self.model.now < slip.served_until
        if slip.kind == "a year":  # Months that were bought meanwhile keep the length that they had a year later.
            return not meanwhile and bool(line.plan.days or not slip.meanwhile)
        # A change of plan, a cancellation, a reversal or an outage stands, though it met other time than in the twin.
        return meanwhile in ([], ["give"])


class ExactPayer(History):
    """Pays the price and no other sum, and often gets money back. Among all other steps, two refunds seldom meet."""

    async def begin(self):
        self.pays_ahead, plan, paid_until = True, self._any_plan(PLANS[2:4]), self.model.now + 30 * DAY
        self.tell(f"subscribes to {plan.name}, paid until {paid_until}")
        await self.account.bring_in(0)
        await self.account.subscribe(plan, paid_until)
        self.model.subscribe(plan, paid_until)

    async def step(self, *, is_outage, is_last):
        has_two = sum(bool(each.left) for each in self.payments[-3:]) >= 2
        await (self.reverse if has_two and not is_outage else self.pay)()

    def _any_amount(self):
        return self.model.lines[0].plan.price


def as_seen(model):
    def line_seen(line):
        if line.is_served(model.now):
            status = "active" if model.now < line.end else "grace"
        else:
            status = "expired" if line.enabled else "cancelled"
        return LineSeen(line.plan.name, line.next_plan and line.next_plan.name, line.end, status)

    return Seen(model.credit, model.spent, model.imported_value, tuple(map(line_seen, model.lines)))
