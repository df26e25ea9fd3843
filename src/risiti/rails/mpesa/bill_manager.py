"""Bill Manager: invoices that Safaricom sends by SMS, its notice of their payment, and our acknowledgement."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import date, datetime, timedelta
from typing import Any

from risiti.common.money import Money
from risiti.errors import Invalid
from risiti.rails import safaricom
from risiti.rails.calls import misconfigured, reading, unknown
from risiti.rails.mpesa import c2b
from risiti.rails.mpesa.credentials import MpesaCredentials
from risiti.rails.mpesa.daraja import Daraja, error_of
from risiti.rails.notice import Movement, Notice
from risiti.rails.wire import Field

TOPIC = "bill"
CONFLICT = "409"
"""A repeat, a paid invoice or a malformed field: Bill Manager has one code for them all."""


@dataclass(frozen=True, slots=True, kw_only=True)
class Invoice:
    id: str
    account_reference: str
    amount: Money
    title: str
    period: str
    due_date: date
    name: str
    phone: str
    """E.164."""
    items: Sequence[tuple[str, Money]]


def vet_phone(phone: str, field: str = "phone") -> None:
    if not safaricom.payer_key(phone):
        raise Invalid(field, "is not a Kenyan mobile number.")


class BillManager:
    def __init__(self, daraja: Daraja) -> None:
        self._daraja = daraja
        self._key = daraja.credentials.bill_manager_key

    @property
    def opted_in(self) -> bool:
        return self._key is not None

    async def opt_in(self, email: str, phone: str, reminders: bool) -> str:
        """Gives the app key. Safaricom hands it out once, so with one in hand this only changes the details."""
        if reason := c2b.why_unreachable(self._daraja.context):
            raise misconfigured("callback_url", reason)
        details = {
            "shortcode": self._daraja.credentials.shortcode,
            "email": email,
            "officialContact": _local(phone),
            "sendReminders": "1" if reminders else "0",
            "callbackurl": self._daraja.context.callback_url(TOPIC),
        }
        reply = await self._post("change-optin-details" if self._key else "optin", details)
        with reading():
            return self._key.get_secret_value() if self._key else reply["app_key"].id()

    async def send(self, invoice: Invoice) -> None:
        body: dict[str, Any] = {
            "externalReference": invoice.id,
            "billedFullName": invoice.name,
            "billedPhoneNumber": _local(invoice.phone),
            "billedPeriod": invoice.period,
            "invoiceName": invoice.title,
            "dueDate": invoice.due_date.isoformat(),
            "accountReference": invoice.account_reference,
            "amount": _shillings(invoice.amount),
        }
        if invoice.items:
            body["invoiceItems"] = [{"itemName": name, "amount": _shillings(amount)} for name, amount in invoice.items]
        await self._post("single-invoicing", body)

    async def cancel(self, invoice_id: str) -> None:
        await self._post("cancel-single-invoice", {"externalReference": invoice_id})

    async def acknowledge(self, invoice: Invoice, code: str, amount: Money, paid_at: datetime) -> None:
        """Sends the payer a receipt by SMS, and perhaps another if it is repeated."""
        await self._post(
            "reconciliation",
            {
                "paymentDate": paid_at.astimezone(safaricom.NAIROBI).date().isoformat(),
                "paidAmount": _shillings(amount),
                "accountReference": invoice.account_reference,
                "transactionId": code,
                "phoneNumber": _local(invoice.phone),
                "fullName": invoice.name,
                "invoiceName": invoice.title,
                "externalReference": invoice.id,
            },
        )

    async def _post(self, call: str, body: dict[str, Any]) -> Field:
        headers = {"appKey": self._key.get_secret_value()} if self._key else None
        response = await self._daraja.post(f"{self._daraja.credentials.bill_manager_path}/{call}", body, headers)
        # Its own code is in the body, whatever the HTTP status.
        reply, code = response.json, response.json["rescode"].text()
        if code is None:
            raise error_of(response)
        if code != "200":
            words = (reply["Status_Message"] or reply["resmsg"]).text()
            raise (misconfigured if code.startswith("4") else unknown)(code, f"Bill Manager answered: {words}")
        return reply


def read_payment(body: bytes, credentials: MpesaCredentials) -> Notice:
    fields = Field.parse(body)
    code, msisdn = safaricom.receipt_code(fields["transactionId"].id()), fields["msisdn"].text()
    when = fields["dateCreated"].time(safaricom.NAIROBI)
    day = when and when.astimezone(safaricom.NAIROBI).replace(hour=0, minute=0, second=0, microsecond=0)
    money = Movement(
        keys=(safaricom.key(code),),
        amount=fields["paidAmount"].money("KES"),
        number=code,
        network=safaricom.NETWORK,
        shortcode=credentials.shortcode,
        occurred_at=day,
        occurred_until=day + timedelta(days=1) if day else None,
        account_reference=fields["accountReference"].text(),
        payer_phone=safaricom.payer_phone(msisdn),
        payer_key=safaricom.payer_key(msisdn),
    )
    return Notice("bill_payment", body, money, doubt=c2b.foreign(fields["shortCode"].text(), credentials))


def _local(phone: str) -> str:
    return "0" + phone.removeprefix("+254")


def _shillings(amount: Money) -> str:
    return str(amount.major).removesuffix(".00")
