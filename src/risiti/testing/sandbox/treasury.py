"""What a simulated provider holds: the money that really moved, its balances, its settlements and its top-ups."""

from collections import Counter, defaultdict
from collections.abc import Collection
from typing import Any, ClassVar

from risiti.common.clock import Clock
from risiti.testing.sandbox.moved import Moved
from risiti.testing.sandbox.naming import serials
from risiti.testing.sandbox.settlements import Destination, Settled, ToppedUp, WalletLine


class Treasury:
    """The part of a `Simulator` that knows nothing of HTTP."""

    provider: ClassVar[str]
    currency: ClassVar[str]
    """That of an ordinary payment."""
    has_wallet: ClassVar[bool] = False
    """It keeps what can be spent apart from what awaits settlement, and can settle from one to the other."""
    nets_refunds: ClassVar[bool] = False
    """It has a wallet, and yet takes a refund or a chargeback from what awaits settlement, if that is enough."""
    transfer_fee_minor: ClassVar[int] = 0
    """For sending a settlement to the bank."""

    def __init__(self, clock: Clock) -> None:
        self.clock = clock
        self.money: list[Moved] = []
        self.reserved: list[Moved] = []
        """Taken from the balance for a refund that has yet to be paid."""
        self.settlements: list[Settled] = []
        self.top_ups: list[ToppedUp] = []
        self.banks: dict[str, tuple[Treasury, str]] = {}
        """By account: the simulated bank that it settles to, and its account there."""
        self._by_number: dict[tuple[str, str], Moved] = {}
        self._reversed: set[tuple[str, str]] = set()
        self._maybe_unsettled: defaultdict[str, list[Moved]] = defaultdict(list)
        self._indexed = 0
        self._own_ids = serials(clock)

    # What each provider may fill in

    def own_money_id(self) -> str:
        """For a new settlement or top-up, in the provider's style."""
        return str(next(self._own_ids))

    def settled(self, settlement: Settled) -> None:
        """It has been sent. Calls back, if the provider would."""

    def topped_up(self, top_up: ToppedUp) -> None:
        """Sets its fee and calls back, if the provider would."""
        raise NotImplementedError

    def narration(self, settlement: Settled) -> str:
        """What the bank writes beside the credit."""
        return f"{self.provider.upper()} SETTLEMENT"

    def post_transfer(self, account: str, signed_minor: int, currency: str, narration: str) -> None:
        """At a bank: the holder's own money comes from a provider, or goes to one."""
        raise NotImplementedError

    # Money that moves

    def move(self, **fields: Any) -> Moved:
        self.money.append(self.new_movement(**fields))
        return self.money[-1]

    def new_movement(self, **fields: Any) -> Moved:
        moved = Moved(at=self.clock.now(), **fields)
        if self.has_wallet and not moved.is_payment:
            may_be_netted = self.nets_refunds and moved.reverses and moved.direction == "out"
            waiting = self.unsettled(moved.account, moved.currency) if may_be_netted else ()
            moved.in_wallet = not waiting or sum(each.net_minor for each in waiting) < moved.amount_minor
        return moved

    def find(self, account: str, number: str) -> Moved | None:
        """The payment under that number, or else the first movement. A gateway may count each kind apart."""
        self._index()
        return self._by_number.get((account, number))

    def is_reversed(self, moved: Moved) -> bool:
        self._index()
        return (moved.account, moved.number) in self._reversed

    def _index(self) -> None:
        """So that a long drill does not go through all its money for each question."""
        for moved in self.money[self._indexed :]:
            known = self._by_number.setdefault(key := (moved.account, moved.number), moved)
            if moved.is_payment and not known.is_payment:
                self._by_number[key] = moved
            self._maybe_unsettled[moved.account].append(moved)
            if moved.reverses:
                self._reversed.add((moved.account, moved.reverses))
        self._indexed = len(self.money)

    # The merchant's own money

    def balance(self, account: str) -> dict[str, int]:
        """All that the provider truly holds, by currency. Nothing stops it from going below zero."""
        held = Counter[str]()
        for moved in (*self.money, *self.reserved):
            if moved.account == account:
                held[moved.currency] += moved.net_minor
        for top_up in self.top_ups:
            if top_up.account == account:
                held[top_up.currency] += top_up.amount_minor - top_up.fee_minor
        for settlement in self.settlements_of(account):
            if settlement.has_left:
                held[settlement.currency] -= settlement.amount_minor + settlement.transfer_fee_minor
        return dict(held)

    def unsettled(self, account: str, currency: str) -> list[Moved]:
        """What the next settlement would count."""
        self._index()
        moved = self._maybe_unsettled[account] = [each for each in self._maybe_unsettled[account] if each.is_unsettled]
        reserved = (each for each in self.reserved if each.account == account and each.is_unsettled)
        return [each for each in (*moved, *reserved) if each.currency == currency]

    def wallet_minor(self, account: str, currency: str) -> int:
        """The part of the balance that neither awaits settlement nor is withheld."""
        waiting = sum(each.net_minor for each in self.unsettled(account, currency))
        withheld = (each for each in self.settlements_of(account) if each.status == "withheld")
        waiting += sum(each.amount_minor + each.transfer_fee_minor for each in withheld if each.currency == currency)
        return self.balance(account).get(currency, 0) - waiting

    def wallet_lines(self, account: str) -> list[WalletLine]:
        """Oldest first."""
        changes: list[tuple[Any, str, int, Moved | Settled | ToppedUp]] = [
            *(("top_up", each.id, each.amount_minor - each.fee_minor, each) for each in self.top_ups),
            *(
                ("settlement", each.id, each.amount_minor, each)
                for each in self.settlements
                if (each.status, each.destination) == ("sent", "wallet")
            ),
            *(
                ("refund" if each.reverses and each.direction == "out" else "payout", each.number, each.net_minor, each)
                for each in (*self.money, *self.reserved)
                if each.in_wallet
            ),
        ]
        lines, held = [], Counter[str]()
        for kind, id, minor, each in sorted(changes, key=lambda change: change[-1].at):
            if each.account == account:
                held[each.currency] += minor
                lines.append(WalletLine(kind, id, minor, each.currency, each.at, held[each.currency]))
        return lines

    def settlements_of(self, account: str) -> list[Settled]:
        return [each for each in self.settlements if each.account == account]

    def settle_to(self, account: str, bank: "Treasury", bank_account: str) -> None:
        """From now on, that bank account gets the settlements and pays the top-ups."""
        self.banks[account] = bank, bank_account

    def settle(
        self,
        account: str,
        currency: str | None = None,
        *,
        to: Destination = "bank",
        leave_out: Collection[str] = (),
        short_by: Collection[str] = (),
        withhold: bool = False,
    ) -> Settled | None:
        """Settles all that is waiting. None if that comes to nothing, in which case it goes on waiting.

        `leave_out` and `short_by` are numbers of payments that this settlement does not pay for, and the next one does.
        It does not mention the first kind, and lists the second as if it had paid.
        """
        if to == "wallet" and not self.has_wallet:
            raise NotImplementedError
        currency = currency or self.currency
        waiting, held_back = self.unsettled(account, currency), {*leave_out, *short_by}
        if unknown := held_back - {each.number for each in waiting if each.is_payment}:
            raise ValueError(f"no payment {min(unknown)} awaits settlement")
        counted = [each for each in waiting if not (each.is_payment and each.number in held_back)]
        payments = [each for each in counted if each.is_payment]
        transfer_fee_minor = self.transfer_fee_minor if to == "bank" else 0
        if (amount_minor := sum(each.net_minor for each in counted) - transfer_fee_minor) <= 0:
            return None
        settlement = Settled(
            id=self.own_money_id(),
            account=account,
            currency=currency,
            at=self.clock.now(),
            destination=to,
            bank_account=self.banks[account][1] if account in self.banks else None,
            payments=payments,
            netted=[each for each in counted if not each.is_payment],
            unpaid=[each for each in waiting if each.is_payment and each.number in short_by],
            gross_minor=sum(each.amount_minor for each in payments),
            fees_minor=sum(each.all_fees_minor for each in payments),
            amount_minor=amount_minor,
            transfer_fee_minor=transfer_fee_minor,
        )
        for moved in counted:
            moved.settlement = settlement.id
        self.settlements.append(settlement)
        if not withhold:
            self.release(settlement)
        return settlement

    def release(self, settlement: Settled) -> None:
        """Sends one that was withheld."""
        if settlement.status == "withheld":
            settlement.status = "sent"
            self.settled(settlement)
            if settlement.has_left:
                self._tell_bank(
                    settlement.account, settlement.amount_minor, settlement.currency, self.narration(settlement)
                )

    def top_up(self, account: str, amount_minor: int, currency: str | None = None) -> ToppedUp:
        """The merchant sends its own money from the bank, to pay out from."""
        top_up = ToppedUp(
            id=self.own_money_id(),
            account=account,
            amount_minor=amount_minor,
            currency=currency or self.currency,
            at=self.clock.now(),
        )
        self.top_ups.append(top_up)
        try:
            self.topped_up(top_up)
        except NotImplementedError:
            self.top_ups.remove(top_up)
            raise
        self._tell_bank(account, -amount_minor, top_up.currency, f"TRANSFER TO {self.provider.upper()}")
        return top_up

    def _tell_bank(self, account: str, signed_minor: int, currency: str, narration: str) -> None:
        if account in self.banks:
            bank, bank_account = self.banks[account]
            bank.post_transfer(bank_account, signed_minor, currency, narration)
