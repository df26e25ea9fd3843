"""paystack-sdk, Paystack's own client. It gives None for a status that its spec does not list, and has no webhooks."""

import pytest

from risiti.testing.sandbox.simulator import OTP
from tests.support.outside_clients import Threaded

KEY = "sk_test_official"


@pytest.fixture
def paystack(sandbox):
    return sandbox.simulators["paystack"]


@pytest.fixture
def sdk(paystack, monkeypatch):
    import paystack as sdk
    from paystack.configuration import Configuration

    monkeypatch.setattr(sdk, "api_key", KEY)
    monkeypatch.setattr(Configuration, "host", paystack.url)
    return Threaded(sdk)


@pytest.fixture
def refused(sdk):
    from paystack.exceptions import ApiException

    return lambda words: pytest.raises(ApiException, match=words)


async def paid(sdk, paystack):
    opened = await sdk.Transaction.initialize("ada@example.com", 500_000, reference="order-1")
    assert opened.data["authorization_url"].startswith(paystack.url)
    await paystack.until_idle()
    return (await sdk.Transaction.verify("order-1")).data


async def test_it_takes_a_payment_and_refunds_part_of_it(sdk, paystack, refused):
    payment = await paid(sdk, paystack)
    assert (payment["status"], payment["amount"]) == ("success", 500_000)
    assert (await sdk.Transaction.fetch(payment["id"])).data["reference"] == "order-1"
    assert [each["id"] for each in (await sdk.Transaction.list(per_page=10, page=1)).data] == [payment["id"]]
    with refused("Duplicate Transaction Reference"):
        await sdk.Transaction.initialize("ada@example.com", 500_000, reference="order-1")

    refund = (await sdk.Refund.create("order-1", amount=200_000)).data
    await paystack.until_idle()
    assert (await sdk.Refund.fetch(refund["id"])).data["status"] == "processed"
    assert [each["amount"] for each in (await sdk.Refund.list()).data] == [200_000]

    id = paystack.outgoing.open_dispute(paystack.money[0], 100_000)["id"]
    assert [each["id"] for each in (await sdk.Dispute.list()).data] == [id]
    assert (await sdk.Dispute.fetch(id)).data["refund_amount"] == 100_000


async def test_it_sends_a_transfer_that_needs_a_password(sdk, paystack):
    assert "058" in {each["code"] for each in (await sdk.Verification.fetch_banks(country="nigeria")).data}
    holder = await sdk.Verification.resolve_account_number(account_number="0123456789", bank_code="058")
    recipient = await sdk.TransferRecipient.create("nuban", holder.data["account_name"], "0123456789", "058")
    code = recipient.data["recipient_code"]
    assert (await sdk.TransferRecipient.fetch(code)).data["name"] == "RECIPIENT"
    assert (await sdk.TransferRecipient.list()).data == [recipient.data]

    paystack.plan.payout = "otp"
    transfer = (await sdk.Transfer.initiate("balance", "100000", code)).data
    assert (await sdk.Transfer.resend_otp(transfer["transfer_code"], "transfer")).status
    assert (await sdk.Transfer.finalize(transfer["transfer_code"], OTP)).status
    assert (await sdk.Transfer.verify(transfer["reference"])).data["status"] == "success"
    assert (await sdk.Transfer.fetch(transfer["transfer_code"])).data["amount"] == 100_000
    assert [each["id"] for each in (await sdk.Transfer.list()).data] == [transfer["id"]]


async def test_it_opens_and_closes_a_dedicated_account(sdk):
    code = (await sdk.Customer.create("ada@example.com")).data["customer_code"]
    await sdk.Customer.update(code, first_name="Ada", last_name="Obi")
    assert (
        await sdk.Customer.validate(code, "Ada", "Obi", "bank_account", "NG", "22222222221", "058", "0123456789")
    ).status
    assert [each["first_name"] for each in (await sdk.Customer.list()).data] == ["Ada"]

    accounts = sdk.DedicatedVirtualAccount
    opened = (await accounts.create(code)).data
    assert (await sdk.Customer.fetch(code)).data["dedicated_account"]["id"] == opened["id"]
    assert [each["id"] for each in (await accounts.list()).data] == [opened["id"]]
    await accounts.deactivate(opened["id"])
    assert (await accounts.fetch(opened["id"])).data["assigned"] is False


async def test_it_reads_settlements_and_the_balance(sdk, paystack, refused):
    await paid(sdk, paystack)
    paystack.settle(KEY)
    paystack.top_up(KEY, 70_000)
    (settlement,) = (await sdk.Settlement.fetch()).data
    assert settlement["effective_amount"] == 492_500
    assert (await sdk.Balance.fetch()).data == [{"currency": "NGN", "balance": 70_000}]
    assert [each["difference"] for each in (await sdk.Balance.ledger()).data] == [70_000]
    # The client's path ends in `transaction`. Paystack's spec and guides have `transactions`.
    with refused("404"):
        await sdk.Settlement.transaction(settlement["id"])
