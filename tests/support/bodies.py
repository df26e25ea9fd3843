"""Providers' bodies, built by hand."""

import hmac
import json
from datetime import UTC, datetime

from risiti.testing.sandbox.mpesa.gateway import stamp


def confirmation(code, shillings, account, shortcode, at=None, **more):
    return {
        "TransactionType": "Pay Bill" if account else "Customer Merchant Payment",
        "TransID": code,
        "TransTime": stamp(at or datetime.now(UTC)),
        "TransAmount": f"{shillings}.00",
        "BusinessShortCode": shortcode,
        "BillRefNumber": account,
        "MSISDN": "2547 ***** 001",
        "FirstName": "PAYER",
        **more,
    }


def stk_callback(checkout_id, code=None, shillings=None, result=0):
    callback = {"CheckoutRequestID": checkout_id, "ResultCode": result, "ResultDesc": "As the code says."}
    if result == 0:
        items = {"Amount": shillings, "MpesaReceiptNumber": code, "TransactionDate": int(stamp(datetime.now(UTC)))}
        callback["CallbackMetadata"] = {"Item": [{"Name": name, "Value": value} for name, value in items.items()]}
    return {"Body": {"stkCallback": callback}}


def charge_success(reference, amount, currency="NGN", **more):
    data = {"status": "success", "domain": "test", "reference": reference, "amount": amount, "currency": currency}
    return {"event": "charge.success", "data": data | more}


def encoded(body):
    return body if isinstance(body, bytes) else json.dumps(body).encode()


def paystack_signature(key, body):
    return {"x-paystack-signature": hmac.digest(key.encode(), encoded(body), "sha512").hex()}
