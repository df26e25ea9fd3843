"""C2B: payments that people make by themselves to a paybill or a till."""

import re
from contextlib import suppress
from urllib.parse import urlsplit

from risiti.rails import safaricom
from risiti.rails.calls import misconfigured
from risiti.rails.mpesa.credentials import MpesaCredentials
from risiti.rails.mpesa.daraja import Daraja, error_of
from risiti.rails.mpesa.stk import TIME
from risiti.rails.notice import Doubt, Movement, Notice
from risiti.rails.rail import URLS_TAKEN, Context
from risiti.rails.wire import Field

_BETWEEN_BUSINESSES = ("organization to organization transfer", "od payment transfer")
_BANNED = re.compile(r"m-?pesa|safaricom|exe|cmd|sql|query|ngrok|mockbin|requestbin", re.IGNORECASE)
_NOT_PUBLIC = re.compile(r"localhost|127\..*|10\..*|192\.168\..*|172\.(1[6-9]|2\d|3[01])\..*|::1")


def read_confirmation(body: bytes, fields: Field, credentials: MpesaCredentials) -> Notice:
    code, msisdn = safaricom.receipt_code(fields["TransID"].id()), fields["MSISDN"].text()
    names = (fields[part].text() for part in ("FirstName", "MiddleName", "LastName"))
    money = Movement(
        keys=(safaricom.key(code),),
        amount=fields["TransAmount"].money("KES"),
        number=code,
        network=safaricom.NETWORK,
        shortcode=credentials.shortcode,
        occurred_at=fields["TransTime"].time(safaricom.NAIROBI, TIME),
        account_reference=fields["BillRefNumber"].text(),
        payer_name=" ".join(filter(None, names)) or None,
        payer_phone=safaricom.payer_phone(msisdn),
        payer_key=safaricom.payer_key(msisdn),
        balance_after_minor=_running_balance(fields["OrgAccountBalance"]),
    )
    doubt = foreign(fields["BusinessShortCode"].text(), credentials)
    if not doubt and (fields["TransactionType"].text() or "").lower() in _BETWEEN_BUSINESSES:
        if credentials.is_ours(msisdn):
            return Notice("c2b_sweep", body)
        if not money.account_reference:  # Nothing else tells a sweep from another business's payment.
            doubt = Doubt("contradiction", "It is a transfer that names no account, so may be a sweep from your till.")
    return Notice("c2b_confirmation", body, money, doubt=doubt)


def _running_balance(field: Field) -> int | None:
    """No payment leaves an account empty, so a zero stands for no figure."""
    with suppress(ValueError):
        return field.money("KES").minor or None
    return None


def foreign(shortcode: str | None, credentials: MpesaCredentials) -> Doubt | None:
    if credentials.is_ours(shortcode):
        return None
    summary = f"It was paid to shortcode {shortcode}, but this one is {credentials.paid_into}."
    if credentials.till_number and not credentials.store_number:
        summary += " If that is your till's store, set the connection's store_number."
    return Doubt("foreign_account", summary)


def why_unreachable(context: Context) -> str | None:
    """Why Daraja would not call our URLs, if it would not."""
    url = context.callback_url("confirm")
    if banned := _BANNED.search(url):
        return f'Daraja refuses a callback URL that contains "{banned[0]}". Change RISITI_PUBLIC_URL.'
    if context.base_url is None and _NOT_PUBLIC.fullmatch(urlsplit(url).hostname or ""):
        return "Safaricom cannot reach this server's address. Set RISITI_PUBLIC_URL to a public one."
    if context.live and not url.startswith("https://"):
        return "Daraja calls only https URLs in production. Change RISITI_PUBLIC_URL."
    return None


async def register(daraja: Daraja) -> str:
    context, credentials = daraja.context, daraja.credentials
    # Production allows one registration, so a bad URL must not be the one that sticks.
    if reason := why_unreachable(context):
        raise misconfigured("callback_url", reason)
    response = await daraja.post(
        f"/mpesa/c2b/{credentials.c2b_version}/registerurl",
        {
            "ShortCode": credentials.paid_into,
            "ResponseType": "Completed",  # If we are down, take the money: a pull will find it.
            "ConfirmationURL": context.callback_url("confirm"),
            "ValidationURL": context.callback_url("validate"),
        },
    )
    if "already registered" in (response.json["errorMessage"].text() or "").lower():
        raise misconfigured(
            URLS_TAKEN,
            f"Shortcode {credentials.paid_into} already has URLs, and Daraja does not say whose. "
            "If they are another system's, or for an old address of this server, "
            "delete them on the Daraja portal and register again.",
        )
    if response.status != 200 or (response.json["ResponseCode"].text() or "0").strip("0"):
        raise error_of(response)
    return f"Payments to {credentials.paid_into} will be reported here."
