"""mpesakit, a Daraja client from outside Safaricom, against the M-Pesa simulator."""

import pytest

from tests.support.outside_clients import Threaded

SHORTCODE, PHONE = 600100, "254700000001"


class Merchant:
    def __init__(self, sandbox, session):
        from mpesakit import MpesaClient

        self.shop, self.simulator = sandbox.shop, sandbox.simulators["mpesa"]
        self.sdk = MpesaClient("key", "secret")
        self.sdk.http_client.base_url, self.sdk.http_client._client = sandbox.url, session
        self.call = Threaded(self.sdk)
        self.urls = {"queue_timeout_url": f"{self.shop.url}?timeout", "result_url": self.shop.url}
        self.operator = {"initiator": "api", "security_credential": "c2VjcmV0", "remarks": "Test", **self.urls}

    async def push(self, kind="CustomerPayBillOnline", to=SHORTCODE, amount=150):
        return await self.call.stk_push(
            SHORTCODE, kind, amount, PHONE, str(to), PHONE, self.shop.url, "INV7", "Order 7", passkey="passkey"
        )

    async def b2c(self, id, amount=500):
        from mpesakit.b2c import B2CCommandIDType

        command = B2CCommandIDType.BusinessPayment
        return await self.call.b2c.send_payment(
            id, "api", "c2VjcmV0", command, amount, SHORTCODE, PHONE, "Pay", **self.urls
        )

    async def deposit(self, reference="INV7"):
        return await self.simulator.deposit(str(SHORTCODE), 25_000, reference)

    async def callbacks(self):
        """Those that came since the last look."""
        await self.simulator.until_idle()
        came, self.shop.deliveries = self.shop.deliveries, []
        return [each.event for each in came]


@pytest.fixture
def daraja(sandbox):
    import httpx

    def under_the_simulator(request):
        """The SDK drops the path of its base URL."""
        request.url = request.url.copy_with(raw_path=b"/mpesa" + request.url.raw_path)

    # Loading certificates would take longer than the test, which is plain HTTP.
    with httpx.Client(trust_env=False, verify=False, event_hooks={"request": [under_the_simulator]}) as session:
        yield Merchant(sandbox, session)


def unwrapped(callback):
    """The SDK is wrong about B2C and status results: it wants a bare list, where the portal and logs have an object."""
    entries = callback["Result"]["ResultParameters"]["ResultParameter"]
    return {"Result": callback["Result"] | {"ResultParameters": [each for each in entries if "Value" in each]}}


def as_text(callback):
    """The SDK is wrong about B2B and reversal results: it takes only text, where logs have numbers and gaps."""
    result = callback["Result"]
    entries = [each | {"Value": str(each.get("Value", ""))} for each in result["ResultParameters"]["ResultParameter"]]
    return {
        "Result": result | {"ResultCode": str(result["ResultCode"]), "ResultParameters": {"ResultParameter": entries}}
    }


@pytest.mark.parametrize(("kind", "to"), [("CustomerPayBillOnline", SHORTCODE), ("CustomerBuyGoodsOnline", 700100)])
async def test_a_prompt_is_paid_and_its_callback_and_query_are_parsed(daraja, kind, to):
    pushed = await daraja.push(kind, to)

    (callback,), (moved,) = map(daraja.sdk.process_stk_callback, await daraja.callbacks()), daraja.simulator.money
    asked = await daraja.call.stk_query(SHORTCODE, pushed.CheckoutRequestID, "passkey")
    assert (callback.amount, callback.mpesa_receipt_number, callback.phone_number) == (150, moved.number, PHONE)
    assert (pushed.is_successful(), callback.is_successful, asked.ResultCode) == (True, True, "0")


async def test_a_prompt_that_is_declined_too_large_or_misaddressed_moves_nothing(daraja):
    daraja.simulator.stores["700100"] = str(SHORTCODE)
    await daraja.push(amount=250_001)
    await daraja.push(to=700100)
    await daraja.simulator.until_idle()
    daraja.simulator.plan.payer = "declines"
    await daraja.push()

    callbacks = map(daraja.sdk.process_stk_callback, await daraja.callbacks())
    assert sorted(each.Body.stkCallback.ResultCode for each in callbacks) == [3, 1032, 2029]
    assert daraja.simulator.money == []


async def test_urls_are_registered_once_and_a_confirmation_is_parsed(daraja):
    from mpesakit.c2b import C2BValidationRequest
    from mpesakit.errors import MpesaApiException

    url = daraja.shop.url
    with pytest.warns(UserWarning, match="forbidden"), pytest.raises(MpesaApiException, match="the word MPESA"):
        await daraja.call.c2b.register_url(SHORTCODE, "Completed", f"{url}?mpesa", url)
    # The shop has no validation path, which M-Pesa takes as consent.
    assert (await daraja.call.c2b.register_url(SHORTCODE, "Completed", url, f"{url}/none")).is_successful()
    with pytest.raises(MpesaApiException, match="already registered"):
        await daraja.call.c2b.register_url(SHORTCODE, "Completed", url, url)
    moved = await daraja.deposit()

    (paid,) = map(C2BValidationRequest.model_validate, await daraja.callbacks())
    assert (paid.TransID, paid.TransAmount, paid.BillRefNumber) == (moved.number, 250, "INV7")
    assert paid.BusinessShortCode == SHORTCODE


async def test_b2c_pays_once_for_each_id_and_only_within_its_limits(daraja):
    from mpesakit.errors import MpesaApiException

    assert (await daraja.b2c("one")).OriginatorConversationID == "one"
    (paid,), (moved,) = await daraja.callbacks(), daraja.simulator.money
    result = daraja.sdk.process_b2c_callback(unwrapped(paid)).Result
    assert (result.transaction_amount, result.transaction_receipt) == (500, moved.number)

    with pytest.raises(MpesaApiException, match="Duplicate"):
        await daraja.b2c("one")
    await daraja.b2c("small", 9)
    await daraja.b2c("large", 250_001)
    results = [daraja.sdk.process_b2c_callback(each).Result for each in await daraja.callbacks()]
    assert {each.OriginatorConversationID: each.ResultCode for each in results} == {"small": 2, "large": 3}
    assert daraja.simulator.money == [moved]


@pytest.mark.parametrize("call", ["paybill", "buygoods"])
async def test_b2b_pays_a_paybill_and_a_till_with_receiver_type_4(daraja, call):
    from mpesakit.business_buy_goods import BusinessBuyGoodsResultCallback
    from mpesakit.business_paybill import BusinessPayBillResultCallback

    parser = BusinessPayBillResultCallback if call == "paybill" else BusinessBuyGoodsResultCallback
    send = getattr(daraja.call.b2b, call)
    await send(amount=500, party_a=SHORTCODE, party_b=600300, account_reference="A1", requester=None, **daraja.operator)

    (callback,), (moved,) = await daraja.callbacks(), daraja.simulator.money
    result = parser.model_validate(as_text(callback))
    assert (result.is_successful(), result.Result.TransactionID) == (True, moved.number)
    assert (moved.payer, moved.amount_minor) == ("600300", 50_000)


async def test_a_payment_is_looked_up_counted_in_the_balance_and_reversed(daraja):
    moved, ours = await daraja.deposit(), {"party_a": SHORTCODE, "identifier_type": 4, **daraja.operator}

    await daraja.call.transactions.query_status(transaction_id=moved.number, **ours)
    (status,) = await daraja.callbacks()
    await daraja.call.balance.query(command_id="AccountBalance", **ours)
    (balance,) = await daraja.callbacks()
    await daraja.call.reversal.reverse(
        transaction_id=moved.number, amount=250, receiver_party=SHORTCODE, **daraja.operator
    )
    (reversal,) = await daraja.callbacks()

    found = daraja.sdk.process_transactions_callback(unwrapped(status)).Result.ResultParameters
    assert {("ReceiptNo", moved.number), ("TransactionStatus", "Completed")} <= {(e.Key, e.Value) for e in found}
    assert daraja.sdk.process_account_balance_callback(balance).Result.ResultCode == 0
    assert "Utility Account|KES|250.00" in str(balance)  # The SDK has two names swapped, so it finds no figures.
    assert daraja.sdk.process_reversal_callback(as_text(reversal)).is_successful()
    assert daraja.simulator.money[-1].reverses == moved.number


async def test_bill_manager_takes_a_numeric_shortcode_and_reports_a_payment(daraja):
    from mpesakit.bill_manager import InvoiceItem
    from mpesakit.errors import MpesaApiException

    bills, contact = daraja.call.bill, ("shop@example.com", "0700000009")

    async def invoice(id, phone="0700000001", due="2026-03-14 10:00"):
        items = [InvoiceItem(itemName="Water", amount=250)]
        return await bills.send_single_invoice(id, "Amina", phone, "March 2026", "Water", due, id, 250, items)

    daraja.sdk.bill.bill_manager.app_key = (await bills.opt_in(SHORTCODE, *contact, 1, None, daraja.shop.url)).app_key
    assert (await bills.update_opt_in(SHORTCODE, *contact, 0)).is_successful()
    assert (await invoice("A1")).is_successful() and (await invoice("A2", due="2026-03-14")).is_successful()
    moved = await daraja.deposit("A1")

    (notice,) = map(daraja.sdk.process_bill_manager_callback, await daraja.callbacks())
    assert (notice.transactionId, notice.paidAmount, notice.shortCode) == (moved.number, 250, SHORTCODE)
    assert (await bills.cancel_single_invoice("A2")).is_successful()
    for refused in (bills.cancel_single_invoice("A1"), invoice("A1"), invoice("A3", phone=PHONE)):
        with pytest.raises(MpesaApiException) as raised:
            await refused
        assert raised.value.error.raw_response["rescode"] == "409"
