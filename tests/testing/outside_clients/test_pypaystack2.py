"""pypaystack2, which reads each of Paystack's replies into a model."""

import json
from typing import Any

import pydantic
import pytest

from risiti.testing.sandbox.simulator import OTP
from tests.support.outside_clients import Threaded

KEY = "sk_test_pypaystack2"


@pytest.fixture
def paystack(sandbox):
    simulator = sandbox.simulators["paystack"]
    simulator.set_webhook_url({"secret_key": KEY}, sandbox.shop.url)
    simulator.courier, simulator.plan.payer = simulator.callbacks.append, "waits"
    return simulator


@pytest.fixture
def client(paystack, monkeypatch):
    from pypaystack2 import PaystackClient
    from pypaystack2.base_clients import AbstractAPIClient

    monkeypatch.setattr(AbstractAPIClient, "_BASE_URL", paystack.url)
    # Left to itself, it gives `data=None` and the raw body when a reply does not fit its model.
    read = AbstractAPIClient._to_pydantic_model
    monkeypatch.setattr(AbstractAPIClient, "_to_pydantic_model", lambda *args: read(*args[:4], True))
    return Threaded(PaystackClient(KEY))


@pytest.fixture
def models(client):
    from pypaystack2.models import response_models

    return response_models


def excusing(model, *fields):
    """For a model that insists on fields which Paystack's own spec says are absent, or null."""
    lenient = pydantic.create_model(model.__name__, __base__=model, **dict.fromkeys(fields, (Any, None)))
    return {"alternate_model_class": lenient}


async def paid(client, paystack, reference="order-1"):
    opened = await client.transactions.initialize(500_000, "ada@example.com", reference=reference, metadata={"a": "1"})
    paystack.approve(paystack.charges[opened.data.access_code])
    return (await client.transactions.verify(reference)).data


async def events(client, paystack, models):
    for each in paystack.callbacks:
        assert await client.is_verified_webhook_payload(each.body, each.headers["x-paystack-signature"])
    return [models.WebhookPayload.model_validate_json(each.body).event for each in paystack.callbacks]


async def test_a_reply_that_lacks_a_field_fails_these_tests(client, paystack):
    await client.transactions.initialize(500_000, "ada@example.com", reference="order-1")
    del paystack.transactions[KEY, "order-1"]["channel"]
    with pytest.raises(pydantic.ValidationError, match="channel"):
        await client.transactions.verify("order-1")


async def test_it_takes_a_payment_and_finds_it_again(client, paystack, models):
    await client.transactions.initialize(500_000, "ada@example.com", reference="unpaid")
    payment = await paid(client, paystack)
    assert (payment.status, payment.amount, payment.fees, payment.metadata) == ("success", 500_000, 7500, {"a": "1"})
    # The model keeps these two as plain data if they do not fit.
    assert models.Customer.model_validate(payment.customer).email == "ada@example.com"
    assert models.Authorization.model_validate(payment.authorization).last4 == "4081"

    assert (await client.transactions.get_transaction(payment.id)).data.reference == "order-1"
    assert [each.status for each in (await client.transactions.get_transactions()).data] == ["success", "abandoned"]
    listed = await client.transactions.get_transactions(status="abandoned", start_date="2020-01-01")
    assert [each.reference for each in listed.data] == ["unpaid"]
    assert await events(client, paystack, models) == ["charge.success"]


async def test_it_refunds_and_reads_a_dispute(client, paystack, models):
    payment = await paid(client, paystack)
    refund = (await client.refunds.create(payment.id, 200_000, merchant_note="ours")).data
    assert (refund.status, refund.transaction.reference) == ("pending", "order-1")
    await paystack.until_idle()
    assert (await client.refunds.get_refund(refund.id)).data.status == "processed"
    (listed,) = (await client.refunds.get_refunds(transaction=payment.id)).data
    assert (listed.merchant_note, listed.amount) == ("ours", 200_000)

    paystack.outgoing.open_dispute(paystack.money[0], 100_000)
    (dispute,) = (await client.disputes.get_disputes("2020-01-01", "2100-01-01")).data
    assert (await client.disputes.get_dispute(dispute.id)).data.transaction.reference == "order-1"
    assert await events(client, paystack, models) == ["charge.success", "refund.processed", "charge.dispute.create"]


async def test_it_sends_a_transfer_that_needs_a_password(client, paystack, models):
    assert {each.currency for each in (await client.miscellaneous.get_banks("GH")).data} == {"GHS"}
    assert (await client.verification.resolve_account_number("0123456789", "058")).data.account_name == "RECIPIENT"
    recipient = (await client.transfer_recipients.create("nuban", "Bola", "0123456789", "058")).data
    assert recipient.details.bank_name == "Guaranty Trust Bank"
    assert (await client.transfer_recipients.get_transfer_recipients()).data == [recipient]
    assert (await client.transfer_recipients.get_transfer_recipient(recipient.id)).data.name == "Bola"

    paystack.plan.payout = "otp"
    unsent = excusing(models.Transfer, "session")
    transfer = (await client.transfers.initiate(100_000, recipient.recipient_code, **unsent)).data
    assert (transfer.status, transfer.recipient) == ("otp", recipient.id)
    assert (await client.transfer_control.resend_otp(transfer.transfer_code, "transfer")).status
    assert (await client.transfers.finalize(transfer.transfer_code, OTP, **unsent)).data.status == "pending"

    sent = (await client.transfers.verify(transfer.reference)).data
    assert (sent.status, sent.fee_charged, sent.recipient) == ("success", 1000, recipient)
    assert (await client.transfers.get_transfer(transfer.transfer_code)).data.id == transfer.id
    assert [each.id for each in (await client.transfers.get_transfers()).data] == [transfer.id]
    assert await events(client, paystack, models) == ["transfer.success"]


async def test_it_opens_a_dedicated_account_and_reads_a_deposit(client, paystack, models):
    code = (await client.customers.create("ada@example.com")).data.customer_code
    assert (await client.customers.update(code, "Ada", "Obi")).data.last_name == "Obi"
    account = {"bank_code": "058", "account_number": "0123456789"}
    assert (await client.customers.validate(code, "Ada", "Obi", "bank_account", "NG", "22222222221", **account)).status
    assert (await client.customers.get_customer("ada@example.com")).data.identified
    assert [each.customer_code for each in (await client.customers.get_customers()).data] == [code]

    accounts = client.dedicated_accounts
    alone = excusing(models.DedicatedAccount, "metadata", "split_config")
    listed = excusing(models.DedicatedAccount, "metadata", "split_config", "assignment")
    opened = (await accounts.create(code, **alone)).data
    assert opened.assignment.assignee_type == "Customer"
    assert [each.id for each in (await accounts.get_dedicated_accounts(**listed)).data] == [opened.id]
    assert (await accounts.get_dedicated_account(opened.id, **listed)).data.account_number == opened.account_number

    moved = await paystack.deposit(KEY, 300_000, opened.account_number)
    assert (await client.transactions.verify(moved.number)).data.channel == "dedicated_nuban"
    assert json.loads(paystack.callbacks[-1].body)["data"]["customer"]["customer_code"] == code
    assert (await accounts.deactivate(opened.id, **listed)).data.assigned is False
    assert await events(client, paystack, models) == ["customeridentification.success", "charge.success"]


async def test_it_reads_settlements_and_the_balance(client, paystack, models):
    await paid(client, paystack)
    paystack.settle(KEY)
    paystack.top_up(KEY, 70_000)
    # The client misspells `updated_at`.
    (settlement,) = (await client.settlements.get_settlements(**excusing(models.Settlement, "update_at"))).data
    assert (settlement.total_processed, settlement.effective_amount) == (500_000, 492_500)
    (covered,) = (await client.settlements.get_settlement_transactions(settlement.id)).data
    assert covered.reference == "order-1"
    assert [each.balance for each in (await client.transfer_control.check_balance()).data] == [70_000]
    assert [each.difference for each in (await client.transfer_control.get_balance_ledger()).data] == [70_000]
