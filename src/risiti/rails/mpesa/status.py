"""Transaction Status: what became of one M-Pesa code, or of one payout of ours."""

from dataclasses import replace

from risiti.rails import safaricom
from risiti.rails.mpesa import codes, initiator
from risiti.rails.mpesa.credentials import MpesaCredentials
from risiti.rails.mpesa.daraja import Daraja
from risiti.rails.mpesa.initiator import Party, Result
from risiti.rails.mpesa.stk import TIME
from risiti.rails.notice import Failure, Movement, Notice, Paid, Pending
from risiti.rails.sending import NoRecord

_NO_RECORD = ("2032", "2033")
_FAILED = ("cancelled", "declined", "expired")
_UNDER_WAY = ("initiated", "authorized", "pending authorized")


async def ask(daraja: Daraja, shortcode: str, about: dict[str, str], topic: str, attempt_id: str) -> None:
    """`shortcode` is the one whose account the money entered or left."""
    fields = {
        "CommandID": "TransactionStatusQuery",
        **about,
        "PartyA": shortcode,
        "IdentifierType": "4",
        "Remarks": "Check",
        "Occasion": "Check",
    }
    await initiator.request(daraja, "status", "/mpesa/transactionstatus/v1/query", fields, topic, attempt_id)


def read_look_up(body: bytes, credentials: MpesaCredentials) -> Notice:
    """A `Failure` here is why nothing was booked."""
    result = Result.of(body)
    says: Movement | Failure
    if result.code != "0":
        says = codes.meaning("status", result.code, result.description)
    elif (state := _state(result)) != "completed":
        says = Failure("decline", state, f"M-Pesa says that it is {state}, not completed.")
    elif "reversal" in (result.values["ReasonType"].text() or "").lower():
        says = Failure("decline", "reversal", "It is a reversal, and only a statement says of which payment.")
    else:
        says = _money(result, credentials)
    is_payout = isinstance(says, Movement) and says.leg == "out"
    return Notice("status_result", body, says, _originator_id(result) if is_payout else None, asked=True)


def read_payout(body: bytes, credentials: MpesaCredentials, is_refund: bool) -> Notice:
    result = Result.of(body)
    return Notice("status_result", body, _fate(result, credentials, is_refund), asked=True)


def _fate(result: Result, credentials: MpesaCredentials, is_refund: bool) -> Movement | Paid | Failure | Pending:
    if result.code != "0":  # The question failed, which says nothing about the payout.
        why = replace(codes.meaning("status", result.code, result.description), kind="unknown")
        return NoRecord(why) if result.code in _NO_RECORD else Pending(why)
    state = _state(result)
    if state in _UNDER_WAY:
        return Pending()
    if state != "completed":
        reason = result.values["TransactionReason"].text()
        failure = Failure("decline", state, f"M-Pesa says that it is {state}.", reason)
        return failure if state in _FAILED else Pending(replace(failure, kind="unknown"))
    money = _money(result, credentials)
    if isinstance(money, Failure) or money.leg != "out":
        raise ValueError("the status of a payout does not show money leaving this shortcode")
    if not is_refund:
        return money
    # It does not name the payment that was reversed. The refund knows.
    return Paid(
        keys=money.keys,
        number=money.number,
        network=money.network,
        shortcode=money.shortcode,
        occurred_at=money.occurred_at,
        fee_minor=money.fee_minor,
    )


def _state(result: Result) -> str:
    return result.values["TransactionStatus"].id().lower()


def _originator_id(result: Result) -> str | None:
    return (result.values["OriginatorConversationID"] or result.values["Originator Conversation ID"]).text()


def _money(result: Result, credentials: MpesaCredentials) -> Movement | Failure:
    values, (payer, payee) = result.values, _parties(result)
    paid_in, paid_out = credentials.is_ours(payee.number), credentials.is_ours(payer.number)
    if paid_in and paid_out:
        return Failure("decline", "own_transfer", "It moved between the shortcode's own accounts, and is not income.")
    if not paid_in and not paid_out:
        return Failure("decline", "not_ours", f"M-Pesa does not show it paid to or by {credentials.paid_into}.")
    code, other = safaricom.receipt_code(values["ReceiptNo"].id()), payer if paid_in else payee
    return Movement(
        leg="in" if paid_in else "out",
        keys=(safaricom.key(code),),
        amount=values["Amount"].money("KES"),
        number=code,
        network=safaricom.NETWORK,
        shortcode=credentials.shortcode,
        occurred_at=values["FinalisedTime"].time(safaricom.NAIROBI, TIME),
        fee_minor=initiator.fee_minor(values["CreditPartyCharges" if paid_in else "DebitPartyCharges"]),
        payer_name=other.name,
        payer_phone=other.phone,
        payer_key=safaricom.payer_key(other.number) if paid_in else None,
    )


def _parties(result: Result) -> tuple[Party, Party]:
    """Who paid, and who was paid."""
    debited = [Party.of(entry["Value"]) for entry in result.entries if entry["Key"].text() == "DebitPartyName"]
    if len(debited) < 2:
        return Party.of(result.values["DebitPartyName"]), Party.of(result.values["CreditPartyName"])
    # The portal's example calls both the debit party. If just one is a person, the account's type says who paid.
    account = result.values["DebitAccountType"].text()
    people, businesses = [each for each in debited if each.phone], [each for each in debited if not each.phone]
    if not (account and len(people) == len(businesses) == 1):
        raise ValueError("the status does not say who paid whom")
    return (people[0], businesses[0]) if "customer" in account.lower() else (businesses[0], people[0])
