from collections.abc import Sequence
from datetime import datetime
from typing import Any, cast

from risiti.common import phones
from risiti.common.ids import uuid_from
from risiti.common.money import Money
from risiti.common.text import in_ascii
from risiti.errors import Invalid
from risiti.rails.calls import ProviderError, Refused, probe, reading, unknown
from risiti.rails.collecting import Attempt, Collects, Started
from risiti.rails.keys import id_from
from risiti.rails.notice import Failure, Notice, Pending
from risiti.rails.own_money import Balance
from risiti.rails.pawapay import account, operators, records
from risiti.rails.pawapay.api import Api, PawaPayCredentials
from risiti.rails.pawapay.facts import FACTS
from risiti.rails.pawapay.operators import OPERATORS, Operation
from risiti.rails.rail import Context, Finding, Rail, Webhook
from risiti.rails.sending import Destination, NeverReceived, Original, Sends, Sent, Transfer
from risiti.rails.settling import TellsBalance

_SHORTEST_MESSAGE, _LONGEST_MESSAGE = 4, 22


class PawaPay(Rail[PawaPayCredentials], Collects, Sends, TellsBalance):
    title = "pawaPay"
    credentials_form = PawaPayCredentials
    facts = FACTS
    networks = tuple(each.network for each in OPERATORS.values())
    secret_fields = ("downloadUrl",)
    needs_notices = False
    style = "prompt"

    def __init__(self, credentials: PawaPayCredentials, context: Context) -> None:
        super().__init__(credentials, context)
        self.api = Api(credentials, context)

    def authenticate(self, webhook: Webhook) -> None:
        """pawaPay signs every merchant's callbacks with its own key, if at all, so a signature proves nothing."""

    def read(self, webhook: Webhook) -> Notice:
        return records.hint(webhook.body)

    async def verify(self, handle: str) -> list[Notice]:
        """The callback told of an end. If the record shows none, it is behind, and is asked again."""
        operation, _, id = handle.partition(":")
        return [each for each in await self._ask(cast(Operation, operation), id) if not isinstance(each.says, Pending)]

    async def check(self) -> list[Finding]:
        found: list[Finding] = []

        async def ask() -> None:
            url = self.context.callback_url(self.webhook_topic)
            found.extend(account.findings(await self.api.get("/active-conf"), url))

        asked = await probe("credentials", ask(), "")
        return found or [asked]

    async def balances(self) -> Sequence[Balance]:
        return account.balances(await self.api.get("/wallet-balances"))

    @property
    def queries_per_minute(self) -> float:
        """pawaPay publishes no figure, and every callback needs a query."""
        return 300

    def statement_keys(self, id: str, at: datetime | None = None) -> tuple[str, ...]:
        return (records.key(id),)

    # Prompts

    def vet(self, amount: Money, phone: str | None) -> None:
        if phone:
            operators.vet(operators.likely(amount.currency, phone, "phone"), amount, "deposit")
        elif not any(each.takes(amount, "deposit") for each in operators.using(amount.currency)):
            raise operators.whole_only(amount)

    def vet_on_network(self, amount: Money, phone: str, network: str) -> None:
        operators.named(amount, phone, network, "deposit")

    def payment_reference(self, token: str) -> str:
        return uuid_from(token)

    async def collect(self, attempt: Attempt) -> Started:
        id, phone = str(attempt.provider_reference), str(attempt.phone)
        payer = _wallet(phone, await self._operator_of(phone, attempt.network, attempt.amount, "deposit"))
        words: dict[str, object] = {**_message(attempt.label(_LONGEST_MESSAGE))}
        if attempt.order_reference:  # The message may have room for only part of it.
            words["metadata"] = [{"orderId": attempt.order_reference}]
        try:
            await self.api.start("deposit", id, attempt.amount, payer=payer, clientReferenceId=attempt.id, **words)
        except Refused as error:  # It is not in pawaPay's words, so only a query can tell whether a prompt went out.
            raise unknown(error.failure.code, error.failure.detail) from None
        return Started(id)

    async def query(self, attempt: Attempt) -> list[Notice]:
        return await self._ask("deposit", str(attempt.provider_reference))

    # Payouts and refunds

    @property
    def sends_unlisted(self) -> bool:
        return True

    def vet_payout(self, amount: Money, destination: Destination) -> None:
        operators.using(amount.currency)
        if not (phone := destination.phone):
            raise Invalid("destination", "pawaPay sends only to a phone.")
        if not phones.international(phone):  # It could not be read, and the caller has the reason.
            return
        if destination.network:
            operators.named(amount, phone, destination.network, "payout")
        else:
            operators.vet(operators.likely(amount.currency, phone, "destination.phone"), amount, "payout")

    def vet_refund(self, amount: Money, original: Original) -> None:
        if id_from(records.ISSUER, original.keys) is None:
            raise Invalid("receipt", "is not a payment that pawaPay reported.")
        # A deposit with decimals shows that its operator takes them.
        if not original.amount.major % 1:
            operators.vet(_operators_behind(original), amount, "refund")

    def payout_reference(self, token: str) -> str:
        return uuid_from(token)

    async def prepare_payout(self, transfer: Transfer) -> str | None:
        """The operator's code."""
        if (to := transfer.destination) is None:
            return None
        return await self._operator_of(str(to.phone), to.network, transfer.amount, "payout")

    async def send(self, transfer: Transfer, prepared: str | None) -> Sent:
        fields: dict[str, Any]
        if to := transfer.destination:
            words = _message(in_ascii(transfer.reason or "", _LONGEST_MESSAGE))
            fields = {"recipient": _wallet(str(to.phone), str(prepared)), **words}
        else:
            fields = {"depositId": _deposit_of(transfer), "metadata": [{records.REFUND_OF: _deposit_of(transfer)}]}
        id = transfer.provider_reference
        await self.api.start(_operation(transfer), id, transfer.amount, clientReferenceId=transfer.id, **fields)
        return Sent()

    def deduplicates(self, transfer: Transfer) -> bool:
        return True

    async def query_payout(self, transfer: Transfer) -> list[Notice]:
        if notices := await self._ask(_operation(transfer), transfer.provider_reference, _deposit_of(transfer)):
            return notices
        raise NeverReceived

    async def _ask(self, operation: Operation, id: str, deposit_id: str | None = None) -> list[Notice]:
        record = await self.api.find(operation, id)
        with reading():
            return [records.read(operation, record, deposit_id)] if record else []

    async def _operator_of(self, phone: str, network: str | None, amount: Money, operation: Operation) -> str:
        """pawaPay's guess may differ from the one that was vetted. If it is new to us, pawaPay judges the request."""
        if network:
            return operators.named(amount, phone, network, operation).code
        code = await self.api.predict_operator(phone)
        try:
            if operator := OPERATORS.get(code):
                operators.vet([operator], amount, operation)
        except Invalid as refusal:
            message = "This number's network cannot take this payment."
            raise ProviderError(Failure("decline", "unfit_operator", message, f"{code}: {refusal.detail}")) from None
        return code


def _wallet(phone: str, operator_code: str) -> dict[str, Any]:
    return {"type": "MMO", "accountDetails": {"phoneNumber": phone.removeprefix("+"), "provider": operator_code}}


def _message(words: str) -> dict[str, str]:
    """For the wallet's SMS. Without one, pawaPay shows the merchant's name."""
    return {"customerMessage": words} if len(words) >= _SHORTEST_MESSAGE else {}


def _operation(transfer: Transfer) -> Operation:
    return "refund" if transfer.original else "payout"


def _deposit_of(transfer: Transfer) -> str | None:
    return id_from(records.ISSUER, transfer.original.keys) if transfer.original else None


def _operators_behind(original: Original) -> list[operators.Operator]:
    """The one whose code is among a receipt's keys, or else all that it may have come through."""
    possible = operators.using(original.amount.currency)
    return [each for each in possible if id_from(each.network.name, original.keys)] or possible
