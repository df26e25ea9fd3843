"""Bank transfers from the wallet, which Monnify calls disbursements."""

from risiti.common.money import Money
from risiti.rails.banks import Listed, name_fits, name_in
from risiti.rails.calls import ProviderError, Response, reading
from risiti.rails.monnify.api import NAIRA, Api, body_of, time_of
from risiti.rails.monnify.results import CATCH_ALL, NO_SUCH_ACCOUNT, NOT_SENT, code_of
from risiti.rails.notice import Failure, Movement, Notice, Pending
from risiti.rails.sending import Destination, Transfer
from risiti.rails.wire import Field

SINGLE = "/api/v2/disbursements/single"
_PAID = {"SUCCESS", "COMPLETED"}
_FAILED = {"FAILED", "EXPIRED"}
_WAITING_FOR_OTP = {"PENDING_AUTHORIZATION", "OTP_EMAIL_DISPATCH_FAILED"}


async def banks(api: Api) -> list[Listed]:
    rows = body_of(await api.get("/api/v1/banks"))
    with reading():
        return [Listed(row["code"].id(), row["name"].text() or "") for row in rows.each()]


async def name_at_bank(api: Api, destination: Destination) -> str:
    """Raises a ProviderError of class `decline` if the bank has no such account."""
    asked = {"accountNumber": destination.account, "bankCode": destination.bank_code}
    response = await api.get("/api/v2/disbursements/account/validate", asked)
    # Monnify refuses a path that is retired, or not turned on, with 422.
    if response.status in (400, 404) and code_of(response) == CATCH_ALL:
        said = response.json["responseMessage"].text()
        raise ProviderError(Failure("decline", CATCH_ALL, NO_SUCH_ACCOUNT, said))
    return name_in(body_of(response)["accountName"])


async def name_to_send(api: Api, destination: Destination) -> str:
    """Monnify pays only if the name fits the account, so the bank's own spelling is sent.

    A name that the merchant gave and that is someone else's is sent as given, for Monnify to refuse: it may be all
    that shows a mistyped account number.
    """
    at_bank, given = await name_at_bank(api, destination), destination.name
    return given if given and not name_fits(given, at_bank) else at_bank


async def request(api: Api, transfer: Transfer, destination: Destination, name: str | None) -> Response:
    form = {
        "amount": transfer.amount,
        "currency": transfer.amount.currency,
        "reference": transfer.provider_reference,
        "narration": (transfer.reason or "Payout")[:100],
        "sourceAccountNumber": api.credentials.wallet_account_number,
        "destinationBankCode": destination.bank_code,
        "destinationAccountNumber": destination.account,
        "destinationAccountName": name,
        "async": True,  # Or the reply waits for the bank, and a slow bank makes the outcome unknown.
    }
    return await api.post(SINGLE, form)


async def ask(api: Api, reference: str) -> Response:
    return await api.get(f"{SINGLE}/summary", {"reference": reference})


async def authorize(api: Api, reference: str, otp: str) -> list[Notice]:
    response = await api.post(f"{SINGLE}/validate-otp", {"reference": reference, "authorizationCode": otp})
    with reading():
        return history(api, "transfer", body_of(response))


async def resend_otp(api: Api, reference: str) -> None:
    body_of(await api.post(f"{SINGLE}/resend-otp", {"reference": reference}))


def history(api: Api, kind: str, transfer: Field) -> list[Notice]:
    return [read(api, kind, transfer.raw(), transfer)]


def read(api: Api, kind: str, body: bytes, transfer: Field) -> Notice:
    reference, status = transfer["reference"].id(), transfer["status"].id()
    says: Movement | Failure | Pending = Pending(needs_otp=status in _WAITING_FOR_OTP)
    said = (transfer["transactionDescription"] or transfer["comment"]).text()
    if status in _PAID:
        says = _paid(api, transfer)
    elif status in _FAILED:
        says = Failure("decline", status, NOT_SENT, said)
    elif status == "REVERSED":
        says = Failure.reversal(_paid(api, transfer).sent_back(*_keys(api, "monnify-return", transfer)), said)
    return Notice(kind, body, says, reference)


def _keys(api: Api, issuer: str, transfer: Field) -> tuple[str, ...]:
    """The reply to a send has only the merchant's reference. Every other report has Monnify's own too."""
    own, local = transfer["transactionReference"].text(), api.reference_key(issuer, transfer["reference"].id())
    return (f"{issuer}:{own}", local) if own else (local,)


def _paid(api: Api, transfer: Field) -> Movement:
    reference, currency = transfer["reference"].id(), transfer["currency"].text() or NAIRA
    fee = transfer["fee"] or transfer["totalFee"]
    return Movement(
        leg="out",
        keys=_keys(api, "monnify-transfer", transfer),
        amount=transfer["amount"].money(currency),
        number=reference,
        occurred_at=time_of(transfer["completedOn"] or transfer["createdOn"] or transfer["dateCreated"]),
        fee_minor=Money.rounded(fee.decimal(), currency).minor if fee else 0,
    )
