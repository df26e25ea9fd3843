"""monnify-python, Monnify's own client."""

import json

import pytest

from risiti.testing.sandbox.simulator import OTP
from tests.support.outside_clients import Threaded

KEYS = {"api_key": "MK_TEST_OFFICIAL", "secret_key": "secret", "wallet_account_number": "9000000001"}
CUSTOMER = {"contractCode": "1234567890", "currencyCode": "NGN", "customerEmail": "ada@example.com"}
EVER = 0, 2**42

# Its schemas use an argument that marshmallow has deprecated.
pytestmark = pytest.mark.filterwarnings("ignore:The .default. argument to fields is deprecated")


@pytest.fixture
def monnify(sandbox):
    simulator = sandbox.simulators["monnify"]
    simulator.set_webhook_url(KEYS, sandbox.shop.url)
    simulator.courier = simulator.callbacks.append
    return simulator


@pytest.fixture
def sdk(monnify):
    from monnify import Monnify
    from monnify.base import Base

    Base.reset_token_config()  # It keeps one token for the whole process.
    client = Monnify(KEYS["api_key"], KEYS["secret_key"])
    for part in vars(client).values():
        part._Base__base_url = monnify.url
    return Threaded(client)


@pytest.fixture
def refused(sdk):
    from monnify.exceptions import GlobalException

    return lambda words: pytest.raises(GlobalException, match=words)


async def body(call):
    _, reply = await call
    return reply["responseBody"]


async def paid(sdk, monnify, reference="order-1"):
    checkout = CUSTOMER | {"paymentReference": reference, "amount": "5000.50", "paymentDescription": "A kettle"}
    opened = await body(sdk.Transaction.initialize_transaction(checkout))
    await monnify.until_idle()
    return opened["transactionReference"]


async def events(sdk, monnify):
    for each in monnify.callbacks:
        assert await sdk.Transaction.compare_hash(each.body, each.headers["monnify-signature"])
    return [json.loads(each.body)["eventType"] for each in monnify.callbacks]


async def test_it_takes_a_payment_and_finds_it_again(sdk, monnify, refused):
    number = await paid(sdk, monnify)
    payment = await body(sdk.Transaction.get_transaction_status_v2(number))
    assert (payment["paymentStatus"], payment["amountPaid"]) == ("PAID", "5000.50")
    assert await body(sdk.Transaction.get_transaction_status(transaction_reference=number)) == payment
    # The client sends our reference as `transactionReference`, where Monnify's documents want `paymentReference`.
    with refused("no transaction matching"):
        await sdk.Transaction.get_transaction_status(payment_reference="order-1")
    assert await events(sdk, monnify) == ["SUCCESSFUL_TRANSACTION"]

    monnify.plan.payer = "waits"
    await paid(sdk, monnify, "order-2")
    for wanted, found in (
        ({}, ["order-2", "order-1"]),
        ({"payment_status": "PAID"}, ["order-1"]),
        ({"paymentReference": "order-2"}, ["order-2"]),
        ({"fromAmount": 5001}, []),
        ({"customerEmail": "bola@example.com"}, []),
        ({"page": 1, "size": 1}, ["order-1"]),
    ):
        listed = await body(sdk.Transaction.get_all_transactions(*EVER, **wanted))
        assert [each["paymentReference"] for each in listed["content"]] == found


async def test_it_follows_a_refund(sdk, monnify, refused):
    refunds, number = sdk.TransactionRefund, await paid(sdk, monnify)
    refund = {
        "transactionReference": number,
        "refundReference": "r-1",
        "refundReason": "Broken",
        "customerNote": "Sorry",
    }
    # The client sends the sum as `amount`. Monnify's documents and its .NET client have `refundAmount`.
    with refused("refundAmount is required"):
        await refunds.initiate_refund(refund | {"amount": 200, "currencyCode": "NGN", "contractCode": "1234567890"})
    await refunds.do_post("/api/v1/refunds/initiate-refund", refund | {"refundAmount": 200})
    await monnify.until_idle()

    done = await body(refunds.get_refund_status("r-1"))
    assert (done["refundStatus"], done["refundAmount"]) == ("COMPLETED", 200)
    assert (await body(refunds.get_all_refunds(*EVER, transactionReference=number)))["content"] == [done]
    assert (await body(refunds.get_all_refunds(*EVER, refundStatus="FAILED")))["content"] == []
    assert await events(sdk, monnify) == ["SUCCESSFUL_TRANSACTION", "SUCCESSFUL_REFUND"]


async def test_it_sends_a_transfer_that_needs_a_password(sdk, monnify, refused):
    transfers, wallet = sdk.DisbursementSingle, KEYS["wallet_account_number"]
    assert "058" in {each["code"] for each in await body(sdk.Verification.get_banks())}
    # The client still has the first version of the name enquiry, which Monnify has retired.
    with refused("retired"):
        await sdk.Verification.validate_bank_account("0123456789", "058")

    monnify.top_up(KEYS["api_key"], 500_000)
    monnify.plan.payout = "otp"
    to = {"destinationBankCode": "058", "destinationAccountNumber": "0123456789", "destinationAccountName": "RECIPIENT"}
    transfer = {
        "reference": "t-1",
        "amount": 1000,
        "currency": "NGN",
        "narration": "Pay",
        "sourceAccountNumber": wallet,
    }
    assert (await body(transfers.initiate_transfer(transfer | to)))["status"] == "PENDING_AUTHORIZATION"
    await transfers.resend_otp({"reference": "t-1"})
    await transfers.authorize_transfer({"reference": "t-1", "authorizationCode": OTP})

    sent = await body(transfers.get_transfer_status("t-1"))
    assert sent.items() >= (to | {"status": "SUCCESS"}).items()
    assert (await body(transfers.list_all_transfers()))["content"] == [sent]
    assert (await body(transfers.get_wallet_balance(wallet)))["availableBalance"] == "3990.00"
    assert await events(sdk, monnify) == ["ACCOUNT_ACTIVITY", "SUCCESSFUL_DISBURSEMENT"]


async def test_it_reserves_an_account_and_lists_its_deposits(sdk, monnify, refused):
    accounts = sdk.ReservedAccount
    holder = {"accountReference": "ada", "accountName": "Ada Obi", "customerName": "Ada Obi", "bvn": "22222222221"}
    opened = await body(accounts.create_reserved_account(CUSTOMER | holder | {"getAllAvailableBanks": True}))
    assert await body(accounts.get_reserved_account_details("ada")) == opened

    await paid(sdk, monnify)
    moved = await monnify.deposit(KEYS["api_key"], 300_000, opened["accounts"][0]["accountNumber"])
    (deposit,) = (await body(accounts.get_reserved_account_transactions("ada")))["content"]
    assert (deposit["transactionReference"], deposit["amount"]) == (moved.number, 3000)

    await accounts.deallocate_reserved_account("ada")
    with refused("Cannot find reserved account"):
        await accounts.get_reserved_account_details("ada")
