"""A callback says how a push ended three times over: by status, by result code and by receipt. They must agree."""

from contextlib import suppress
from dataclasses import replace

from risiti.rails import safaricom
from risiti.rails.notice import Concern, Doubt, Failure, Movement, Notice, Pending
from risiti.rails.safaricom_prompts import prompt_result
from risiti.rails.wire import Field

_KIND = "stk_callback"


def read(body: bytes) -> Notice:
    fields = Field.parse(body)
    checkout_id = fields["checkout_request_id"].id()
    status, result, code = (fields["status"].text() or "").lower(), fields["result_code"].text(), _receipt(fields)
    if status == "completed" and result == "0" and code:
        return Notice(_KIND, body, _money(fields, checkout_id, code), checkout_id)
    if status == "pending" and not code:
        return Notice(_KIND, body, Pending(), checkout_id)
    if status in ("failed", "cancelled") and result != "0" and not code:
        return Notice(_KIND, body, _failure(fields, result or status), checkout_id)

    said = f"status {status or 'none'}, result code {result or 'none'} and receipt {code or 'none'}"
    summary = f"Tuma's callback disagrees with itself: {said}. Check the account that Tuma pays into."
    try:
        return Notice(_KIND, body, _money(fields, checkout_id, code), checkout_id, Doubt("contradiction", summary))
    except ValueError:  # Without an amount there is nothing that a clerk could confirm.
        return Notice(_KIND, body, Concern(safaricom.push_key(checkout_id), summary), checkout_id)


def _receipt(fields: Field) -> str | None:
    with suppress(ValueError):
        return safaricom.receipt_code(fields["mpesa_receipt_number"].id())
    return None


def _money(fields: Field, checkout_id: str, code: str | None) -> Movement:
    push, phone = safaricom.push_key(checkout_id), fields["phone"].text()
    return Movement(
        keys=(safaricom.key(code), push) if code else (push,),
        amount=fields["amount"].money("KES"),
        number=code,
        network=safaricom.NETWORK,
        occurred_at=fields["timestamp"].time(safaricom.NAIROBI),
        payer_phone=safaricom.payer_phone(phone),
        payer_key=safaricom.payer_key(phone),
    )


def _failure(fields: Field, result: str) -> Failure | Pending:
    reason = fields["failure_reason"].text() or fields["result_desc"].text()
    says = prompt_result(result, reason)
    if isinstance(says, Failure):
        return replace(says, detail=reason)  # The usual remedies are about a shortcode, which Tuma keeps.
    # A code that we do not know ends nothing by itself, but here the status says "no" too.
    return Failure("decline", result, "The payment did not go through.", reason) if says.last_try else says
