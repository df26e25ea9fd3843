"""STK Push: the prompt on the payer's phone, its callback, and the query that stands in for a lost one."""

from base64 import b64encode
from datetime import timedelta

from risiti.rails import safaricom
from risiti.rails.calls import Response, misconfigured, reading, turned_away
from risiti.rails.collecting import Attempt, Started
from risiti.rails.mpesa.credentials import MpesaCredentials
from risiti.rails.mpesa.daraja import Daraja, error_of
from risiti.rails.notice import Movement, Notice, Pending
from risiti.rails.safaricom_prompts import prompt_result
from risiti.rails.wire import Field

TIME = "%Y%m%d%H%M%S"
# A prompt lives for about a minute, but M-Pesa has been seen to take many more to finish one.
_PUSH_WINDOW = timedelta(hours=1)


def why_not(credentials: MpesaCredentials) -> str | None:
    """Why these credentials cannot send a prompt, if they cannot."""
    if credentials.passkey is None:
        return "needs passkey in its credentials to send an M-Pesa prompt."
    if credentials.store_number and not credentials.till_number:
        return "needs till_number in its credentials to send an M-Pesa prompt."
    return None


def _signed(daraja: Daraja) -> dict[str, str]:
    credentials = daraja.credentials
    if credentials.passkey is None:  # It was taken away after the payment was made.
        raise misconfigured("no_passkey", f"The connection {why_not(credentials)}")
    timestamp = daraja.context.clock.now().astimezone(safaricom.NAIROBI).strftime(TIME)
    password = credentials.shortcode + credentials.passkey.get_secret_value() + timestamp
    return {
        "BusinessShortCode": credentials.shortcode,
        "Password": b64encode(password.encode()).decode(),
        "Timestamp": timestamp,
    }


async def push(daraja: Daraja, attempt: Attempt) -> Started:
    till = daraja.credentials.till_number
    phone = str(attempt.phone).removeprefix("+")
    response = await daraja.post(
        "/mpesa/stkpush/v1/processrequest",
        {
            **_signed(daraja),
            "TransactionType": "CustomerBuyGoodsOnline" if till else "CustomerPayBillOnline",
            "Amount": str(attempt.amount.minor // 100),
            "PartyA": phone,
            "PartyB": till or daraja.credentials.shortcode,
            "PhoneNumber": phone,
            "CallBackURL": daraja.context.callback_url("stk", attempt.id),
            "AccountReference": attempt.code,
            "TransactionDesc": attempt.label(13, "-"),
        },
    )
    code = response.json["ResponseCode"].text()
    if response.status != 200 or code is None:
        raise error_of(response)
    if code != "0":
        raise turned_away(code, response.json["ResponseDescription"].text())
    with reading():
        return Started(response.json["CheckoutRequestID"].id())


def read_callback(body: bytes, callback: Field, credentials: MpesaCredentials) -> Notice:
    checkout_id, result = callback["CheckoutRequestID"].id(), callback["ResultCode"].id()
    if result != "0":
        return Notice("stk_callback", body, prompt_result(result, callback["ResultDesc"].text()), checkout_id)
    items = callback["CallbackMetadata"]["Item"].pairs("Name", "Value")
    code, phone = safaricom.receipt_code(items["MpesaReceiptNumber"].id()), items["PhoneNumber"].text()
    money = Movement(
        keys=(safaricom.key(code), safaricom.push_key(checkout_id)),
        amount=items["Amount"].money("KES"),
        number=code,
        network=safaricom.NETWORK,
        shortcode=credentials.shortcode,
        occurred_at=items["TransactionDate"].time(safaricom.NAIROBI, TIME),
        payer_phone=safaricom.payer_phone(phone),
        payer_key=safaricom.payer_key(phone),
    )
    return Notice("stk_callback", body, money, checkout_id)


async def ask(daraja: Daraja, checkout_id: str) -> Response:
    """Raises unless Daraja gave a result, or said in one of its several ways that it has none yet."""
    response = await daraja.post("/mpesa/stkpushquery/v1/query", {**_signed(daraja), "CheckoutRequestID": checkout_id})
    if response.status == 200:
        return response
    error, code = error_of(response), response.json["errorCode"].text()
    too_soon = code == "400.002.02" and "checkoutrequestid" in str(error).lower()
    if too_soon or (code == "500.001.1001" and error.failure.kind == "unknown"):
        return response
    raise error


async def query(daraja: Daraja, attempt: Attempt) -> Notice:
    checkout_id = str(attempt.provider_reference)
    response = await ask(daraja, checkout_id)
    if response.status != 200:
        return Notice("stk_query", response.body, Pending(), checkout_id)
    with reading():
        result = response.json["ResultCode"].id()
    if result != "0":
        says = prompt_result(result, response.json["ResultDesc"].text())
        return Notice("stk_query", response.body, says, checkout_id)
    # Paid, but the answer gives no code, amount or time: all that we know comes from our own request.
    money = Movement(
        keys=(safaricom.push_key(checkout_id),),
        amount=attempt.amount,
        network=safaricom.NETWORK,
        shortcode=daraja.credentials.shortcode,
        occurred_at=attempt.created_at,
        occurred_until=min(daraja.context.clock.now(), attempt.created_at + _PUSH_WINDOW),
        account_reference=None if daraja.credentials.till_number else attempt.code,
        payer_phone=attempt.phone,
        payer_key=safaricom.payer_key(attempt.phone),
    )
    return Notice("stk_query", response.body, money, checkout_id)
