from datetime import UTC, datetime
from decimal import Decimal

from risiti.testing.sandbox.bank.signing import kcb_signature
from risiti.testing.sandbox.mpesa.gateway import NAIROBI
from tests.support.trials import Scenario

_KCB_TIME = "%a %b %d %H:%M:%S EAT %Y"


def _unsigned_in_utc_with_no_code(departing):
    def edit(body):
        if "header" in body:  # It is no validation call.
            data = body["requestPayload"]["additionalData"]["notificationData"]
            in_utc = datetime.strptime(data["transactionDate"], _KCB_TIME).replace(tzinfo=NAIROBI).astimezone(UTC)
            data["transactionDate"] = in_utc.strftime(_KCB_TIME)
            body["header"]["originatorConversationID"] = "conversation-7"

    departing.callback_bodies(edit, lambda callback: callback.headers.pop("Signature"))


def _in_cents_with_other_fields(departing):
    def edit(body):
        body["transactionAmount"] = str(int(Decimal(body["transactionAmount"]) * 100))
        body |= {"narration": body.pop("customerReference"), "timestamp": "the day before"}

    departing.callback_bodies(edit, lambda callback: callback.headers.update(kcb_signature(callback.body)))


def _in_another_layout(departing):
    departing.callback_bodies(lambda body: body.update(TransAmount=body.pop("Amount")))


SCENARIOS = [
    Scenario(
        "kcb_till",
        ("kcb_signs_notices", "nairobi_time", "has_mpesa_code"),
        _unsigned_in_utc_with_no_code,
        credentials={"preset": "kcb", "other_numbers": ["7654321"]},
    ),
    Scenario(
        "kcb_account",
        ("amount_in_shillings", "reference_in_place", "time_format"),
        _in_cents_with_other_fields,
        credentials={"preset": "kcb"},
    ),
    Scenario("coop", ("notice_fits_mapping",), _in_another_layout),
]
