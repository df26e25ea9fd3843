"""What a customer's money should buy, by the rules in docs/reference/subscriptions.md. It shares no code with Risiti.

It has no notion of a clerk's slip. A history without its slips is played here, and is the twin of the real one.
Sums are in cents, and times in the tenant's zone.
"""

from calendar import monthrange
from dataclasses import dataclass, field
from datetime import datetime, timedelta

DAY, HOUR, MINUTE, SECOND = (timedelta(**{unit: 1}) for unit in ("days", "hours", "minutes", "seconds"))
NO_TIME = timedelta()


@dataclass(frozen=True)
class Plan:
    name: str
    price: int
    days: int | None  # None is a calendar month.
    grace: timedelta = NO_TIME

    def end_from(self, start, day_of_month=None):
        if self.days:
            return start + self.days * DAY
        year, month = start.year + start.month // 12, start.month % 12 + 1
        return start.replace(year=year, month=month, day=min(day_of_month or start.day, monthrange(year, month)[1]))


def share_of(length, part, whole):
    return -(-(length // SECOND) * part // whole) * SECOND


def whole_steps(elapsed, length):
    step = DAY if length > DAY else HOUR if length > HOUR else MINUTE
    return max(elapsed, NO_TIME) // step * step


@dataclass(eq=False)
class Stretch:
    kind: str  # "bought", "given" or "imported".
    start: datetime
    end: datetime
    value: int = 0
    payment: object = None
    bought_at: datetime | None = None
    day_of_month: int | None = None  # Of a whole month, whose end may be cut short by February.

    @property
    def length(self):
        return self.end - self.start

    def end_at(self, end):
        self.end, self.day_of_month = end, self.day_of_month if end.date() == self.end.date() else None

    def used(self, now):
        return self.length if now >= self.end else whole_steps(now - self.start, self.length)


@dataclass(eq=False)
class Line:
    plan: Plan
    since: datetime
    grace: timedelta  # A change of plan decides whether a renewal is late by the old plan's.
    stretches: list = field(default_factory=list)
    enabled: bool = True
    is_saved_for: bool = False
    next_plan: Plan | None = None
    next_plan_at: datetime | None = None
    open_until: datetime | None = None

    @property
    def end(self):
        return self.stretches[-1].end if self.stretches else None

    @property
    def on_sale(self):
        return self.next_plan or self.plan

    def is_served(self, now):
        return self.enabled and self.end is not None and now < self.end + self.grace

    def of_kind(self, kind):
        return [each for each in self.stretches if each.kind == kind]

    def day_of_month(self, start):
        return (start == self.end and self.stretches[-1].day_of_month) or start.day

    def move(self, stretches, by):
        for each in stretches:
            each.start += by
            each.end_at(each.end + by)

    def shorten(self, stretch, length, value):
        """Whatever follows it moves up."""
        lost = stretch.length - length
        self.move(self.stretches[self.stretches.index(stretch) + 1 :], -lost)
        stretch.end_at(stretch.end - lost)
        stretch.value = value
        if not length:
            self.stretches.remove(stretch)
        if self.next_plan and self.end:
            self.next_plan_at = min(self.next_plan_at, self.end)


class Customer:
    def __init__(self, now):
        self.now, self.credit, self.lines = now, 0, []
        self.imported_value = 0  # What imported time has turned out to be worth.
        self._running_out = []
        self._paid_at, self._part_went_at = {}, {}  # By payment.

    @property
    def spent(self):
        return sum(each.value for line in self.lines for each in line.stretches)

    def subscribe(self, plan, paid_until):
        imported = [Stretch("imported", min(self.now, paid_until), paid_until)] if paid_until else []
        self.lines.append(Line(plan, self.now, plan.grace, imported))
        self._spend()

    def pass_time(self, until):
        while self.now < until:
            ends = (at for line in self.lines if line.end for at in (line.end, line.end + line.grace))
            self.now = min([until, *(at for at in ends if at > self.now)])
            self._running_out = [line for line in self.lines if line.is_served(self.now - SECOND)]
            self._spend()
            self._running_out = []

    # Money

    def pay(self, amount, payment, named=None):
        self.credit += amount
        self._paid_at[payment] = self.now
        if named is not None and self.lines[named].enabled:
            self.lines[named].is_saved_for = True
            while self._buy(self.lines[named], payment):
                pass
        else:
            self._buy_what_costs((self.credit, amount), payment)
        self._spend(payment)

    def pay_the_rest(self, rest, whole, payment):
        """A payment was too little at first. If it has bought nothing, the whole of it says which line it is for."""
        self.credit += rest
        if not any(each.payment == payment for line in self.lines for each in line.stretches) and len(self.lines) > 1:
            self._buy_what_costs((whole,), payment)
        self._spend()

    def add_credit(self, amount):
        self.credit += amount
        self._spend()

    def reverse(self, amount, payment, is_whole):
        self.credit -= amount
        if not is_whole or payment in self._part_went_at:
            self._part_went_at[payment] = self.now
        is_undone = all(at < self._paid_at[payment] for at in self._part_went_at.values())
        bought = [(line, each) for line in self.lines for each in line.of_kind("bought")]
        its_lines = [line for line, each in bought if each.payment == payment]
        bought.sort(key=lambda pair: (pair[0] in its_lines, pair[1].bought_at, pair[1].end))
        for line, stretch in reversed(bought):
            if self.credit < 0:
                is_undone = is_undone and stretch.payment and stretch.value >= line.plan.price
                kept = 0 if is_undone else max(stretch.value + self.credit, 0)
                if (length := share_of(stretch.length, kept, stretch.value)) > stretch.used(self.now):
                    line.shorten(stretch, length, kept)
                    self.credit = 0
                else:
                    self._return_unused(line, stretch)
        self._spend()

    # What the staff do

    def change_plan(self, index, plan):
        line, now = self.lines[index], self.now
        ahead = [each for each in line.stretches if each.end > now]
        given = sum((each.end - max(each.start, now) for each in ahead if each.kind == "given"), NO_TIME)
        start, returned = now, 0
        if any(each.kind != "given" for each in ahead):
            for stretch in reversed(ahead):
                if stretch.kind == "bought":
                    start = min(start, stretch.start + stretch.used(now))
                    returned += self._return_unused(line, stretch)
                elif stretch.kind == "imported":
                    start = stretch.end + (now - stretch.end) // DAY * DAY
                    returned += self._return_imported(line, stretch, start)
                else:
                    line.shorten(stretch, max(now - stretch.start, NO_TIME), 0)
        line.plan, line.next_plan, line.next_plan_at = plan, None, None
        if returned:
            self._buy_back(line, start)
            if given:
                start = max(line.end or now, now)
                line.stretches.append(Stretch("given", start, start + given))
        self._spend()

    def change_plan_at_period_end(self, index, plan):
        line = self.lines[index]
        returned = self._return_unstarted(line)
        if not line.end or line.end <= self.now:
            self.change_plan(index, plan)
            return
        line.next_plan, line.next_plan_at = (None, None) if plan == line.plan else (plan, line.end)
        if returned:
            self._buy_back(line, line.end)
        self._spend()

    def give(self, index, length):
        line = self.lines[index]
        start = self._next_start(line)
        line.stretches.append(Stretch("given", start, start + length))
        self._spend()

    def cancel(self, index):
        self._return_unstarted(self.lines[index])
        self.lines[index].enabled = False
        self._spend()

    def restore(self, index):
        self.lines[index].enabled = True
        self._spend()

    # The network

    def network_fails(self):
        """The network goes on by what it last heard, and shuts a login an hour after the end that it was told."""
        for line in self.lines:
            line.open_until = line.end + line.grace + HOUR if line.is_served(self.now) else self.now

    def network_returns(self):
        """Paid time that a shut login kept from running starts now instead."""
        for line in self.lines:
            missed = [each for each in line.of_kind("bought") if each.end > line.open_until]
            if line.enabled and line.open_until < self.now and missed and missed[0].start < self.now:
                start = self.now
                for stretch in line.stretches[line.stretches.index(missed[0]) :]:
                    line.move([stretch], start - stretch.start)
                    start = stretch.end
        self._spend()

    # Buying

    def _is_live(self, line):
        """A line that runs out at this instant may still renew in time."""
        return line.is_served(self.now) or (line in self._running_out and line.end + line.grace == self.now)

    def _next_start(self, line):
        return line.end if line.is_served(self.now) else self.now

    def _in_turn(self):
        def turn(line):
            is_lapsed = not self._is_live(line)
            is_out_of_reach = is_lapsed and self.credit < line.on_sale.price
            return not line.is_saved_for, is_lapsed, is_out_of_reach, line.end or line.since

        return sorted((line for line in self.lines if line.enabled), key=turn)

    def _spend(self, payment=None):
        while True:
            lines = self._in_turn()
            ending = [line for line in lines if self._is_live(line) and line.end <= self.now]
            # Credit that a lapsed line is counting on pays ahead for a live one only when new money comes.
            is_awaited = any(not self._is_live(line) and self.credit < line.on_sale.price for line in lines)
            first = [] if is_awaited and not payment and self._is_live(lines[0]) else lines[:1]
            if not any(self._buy(line, payment) for line in first + ending):
                break
        if not any(line.is_served(self.now) or line.is_saved_for for line in lines):
            any(self._buy(line, None) for line in lines)
        for line in self.lines:
            if line.next_plan and (not line.end or line.next_plan_at <= self.now):
                line.plan, line.next_plan, line.next_plan_at = line.next_plan, None, None
            line.grace = line.plan.grace

    def _buy(self, line, payment):
        if can := self.credit >= line.on_sale.price:
            self._add(line, self._next_start(line), line.on_sale.price, payment)
        return can

    def _buy_what_costs(self, sums, payment):
        lines = self._in_turn()
        choices = [*([line] for line in lines), lines]
        fits = (each for sum_ in sums for each in choices if sum_ == sum(line.on_sale.price for line in each))
        for line in next(fits, ()):
            self._buy(line, payment)

    def _buy_back(self, line, start):
        """Whole periods or, if the credit is too little for one, a part."""
        price = line.on_sale.price
        for value in [price] * (self.credit // price) or [self.credit] * (self.credit > 0):
            length = share_of(line.on_sale.end_from(start, line.day_of_month(start)) - start, value, price)
            self._add(line, start + whole_steps(self.now - start, length), value, None)
            start = line.end

    def _add(self, line, start, value, payment):
        plan, day = line.on_sale, line.day_of_month(start)
        end = start + share_of(plan.end_from(start, day) - start, value, plan.price)
        is_month = value == plan.price and not plan.days
        line.stretches.append(Stretch("bought", start, end, value, payment, self.now, day if is_month else None))
        line.is_saved_for = False
        self.credit -= value

    # Returning

    def _return_unused(self, line, stretch):
        used = stretch.used(self.now)
        returned = stretch.value - stretch.value * used // stretch.length
        if returned:
            line.shorten(stretch, used, stretch.value - returned)
        self.credit += returned
        return returned

    def _return_unstarted(self, line):
        return sum(self._return_unused(line, each) for each in line.of_kind("bought")[::-1] if each.start > self.now)

    def _return_imported(self, line, stretch, start):
        value, day, stretch.start = 0, start.day, start
        while (end := line.plan.end_from(start, day)) <= stretch.end:
            value, start = value + line.plan.price, end
        value += line.plan.price * (stretch.end - start) // (end - start)
        line.move(line.stretches[1:], -stretch.length)
        stretch.end = stretch.start
        self.credit += value
        self.imported_value += value
        return value
