"""Money out: B2C to a phone, B2B to a paybill or a till, and the reversal of a payment."""

import re

from risiti.common.money import Money
from risiti.errors import Invalid
from risiti.rails import safaricom
from risiti.rails.mpesa import codes, initiator
from risiti.rails.mpesa.credentials import MpesaCredentials
from risiti.rails.mpesa.daraja import Daraja
from risiti.rails.mpesa.initiator import Party, Result
from risiti.rails.mpesa.stk import TIME
from risiti.rails.notice import Failure, Movement, Notice, Paid, Pending
from risiti.rails.sending import Destination, Original, Transfer

V1_MARK = "v1-"
"""Starts the reference of a payout made under B2C v1, so that a later change of setting cannot resend it."""

_MIN_B2C_SHILLINGS = 10
_B2C_TIME = "%d.%m.%Y %H:%M:%S"
_SHORTCODE = re.compile(r"[0-9]{5,8}")
_ACCOUNT = re.compile(r"[ -~]{1,13}")


def vet_payout(amount: Money, to: Destination, credentials: MpesaCredentials) -> None:
    _vet(amount, credentials)
    if to.phone:
        if not to.phone.startswith("+254") or safaricom.payer_phone(to.phone) != to.phone:
            raise Invalid("destination.phone", "is not a Kenyan mobile number.")
        if amount.major < _MIN_B2C_SHILLINGS:
            raise Invalid("amount_minor", f"M-Pesa sends at least KES {_MIN_B2C_SHILLINGS} to a phone.")
        return
    if not (shortcode := to.paybill or to.till):
        raise Invalid("destination", "M-Pesa pays a phone, a paybill or a till.")
    field = "destination.paybill" if to.paybill else "destination.till"
    if not _SHORTCODE.fullmatch(shortcode):
        raise Invalid(field, "must be 5 to 8 digits.")
    if credentials.is_ours(shortcode):
        raise Invalid(field, "is this connection's own number.")
    if to.paybill and not _ACCOUNT.fullmatch(to.account or ""):
        raise Invalid("destination.account", "M-Pesa takes an account of 1 to 13 ASCII characters.")


def vet_refund(amount: Money, original: Original, credentials: MpesaCredentials) -> None:
    if amount != original.amount:
        advice = "To refund a part, give the payer's phone as the `destination`, and it goes as a payout."
        raise Invalid("amount_minor", f"M-Pesa reverses only the whole {original.amount}. {advice}")
    if _code_of(original) is None:
        raise Invalid("receipt", "has no M-Pesa code yet. A pull or a statement will bring it.")
    _vet(amount, credentials)


def _vet(amount: Money, credentials: MpesaCredentials) -> None:
    if not initiator.is_set_up(credentials):
        raise Invalid("connection", initiator.NOT_SET_UP)
    safaricom.vet(amount, None, credentials.max_shillings)


def _code_of(original: Original) -> str | None:
    prefix = safaricom.key("")
    return next((key.removeprefix(prefix) for key in original.keys if key.startswith(prefix)), None)


def bears_our_id(transfer: Transfer) -> bool:
    """Only B2C v3 takes an id of ours, refuses it a second time, and can be asked about it."""
    to = transfer.destination
    return bool(to and to.phone) and not transfer.provider_reference.startswith(V1_MARK)


async def send(daraja: Daraja, transfer: Transfer) -> str | None:
    shortcode, to = daraja.credentials.shortcode, transfer.destination or Destination()
    fields = {"Amount": str(transfer.amount.minor // 100), "Remarks": _remarks(transfer)}
    api: codes.Api
    if transfer.original:
        api, path = "reversal", "/mpesa/reversal/v1/request"
        fields |= {
            "CommandID": "TransactionReversal",
            "TransactionID": str(_code_of(transfer.original)),
            "ReceiverParty": daraja.credentials.paid_into,
            "RecieverIdentifierType": "11",  # Daraja refuses the right spelling.
        }
    elif to.phone:
        api, path = "b2c", f"/mpesa/b2c/{'v3' if bears_our_id(transfer) else 'v1'}/paymentrequest"
        fields |= {
            "CommandID": "BusinessPayment",
            "PartyA": shortcode,
            "PartyB": to.phone.removeprefix("+"),
            "Occassion": transfer.id.replace("_", " "),
        }
        if bears_our_id(transfer):
            fields["OriginatorConversationID"] = transfer.provider_reference
    else:
        api, path = "b2b", "/mpesa/b2b/v1/paymentrequest"
        fields |= {
            "CommandID": "BusinessPayBill" if to.paybill else "BusinessBuyGoods",
            "SenderIdentifierType": "4",
            "RecieverIdentifierType": "4" if to.paybill else daraja.credentials.till_receiver_type,
            "PartyA": shortcode,
            "PartyB": str(to.paybill or to.till),
            # A till has no accounts, but Daraja wants the field, so it gets the end of the payout's id.
            "AccountReference": to.account or transfer.id[-12:],
        }
    return await initiator.request(daraja, api, path, fields, api, transfer.id)


def _remarks(transfer: Transfer) -> str:
    """Daraja wants 2 to 100 characters, and symbols can make it fail."""
    words = " ".join(re.findall(r"[A-Za-z0-9]+", transfer.reason or ""))[:100]
    return words if len(words) >= 2 else "Refund" if transfer.original else "Payout"


def read_result(api: codes.Api, body: bytes, credentials: MpesaCredentials) -> Notice:
    result = Result.of(body)
    says: Movement | Paid | Failure | Pending
    if result.code != "0":  # Its TransactionID may look like a receipt, and is none.
        says = codes.result(api, result.code, result.description)
        if isinstance(says, Failure) and not result.is_final:
            says = Pending(says)
    else:
        says = _paid(api, result, credentials) if result.is_final else Pending()
    return Notice(f"{api}_result", body, says, result.fields["OriginatorConversationID"].text())


def _paid(api: codes.Api, result: Result, credentials: MpesaCredentials) -> Movement | Paid:
    values = result.values
    code = safaricom.receipt_code((values["TransactionReceipt"] or result.fields["TransactionID"]).id())
    keys, shortcode = (safaricom.key(code),), credentials.shortcode
    time = values["TransactionCompletedDateTime"] or values["TransCompletedTime"]
    at = time.time(safaricom.NAIROBI, _B2C_TIME, TIME)
    fee = initiator.fee_minor(values["DebitPartyCharges"] or values["Charge"])
    amount, original = values["TransactionAmount"] or values["Amount"], values["OriginalTransactionID"]
    if not amount or (api == "reversal" and not original):
        return Paid(
            keys=keys, number=code, network=safaricom.NETWORK, shortcode=shortcode, occurred_at=at, fee_minor=fee
        )
    payee = Party.of(values["ReceiverPartyPublicName"] or values["CreditPartyPublicName"])
    return Movement(
        leg="reversal" if api == "reversal" else "out",
        keys=keys,
        amount=amount.money("KES"),
        number=code,
        network=safaricom.NETWORK,
        shortcode=shortcode,
        occurred_at=at,
        fee_minor=fee,
        payer_name=payee.name,
        payer_phone=payee.phone,
        reverses=(safaricom.key(safaricom.receipt_code(original.id())),) if api == "reversal" else (),
    )
