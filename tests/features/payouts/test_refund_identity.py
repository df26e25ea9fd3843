import pytest

from risiti.features.payouts import payouts
from risiti.infra.audit import Actor
from tests.support import bodies


def refund_event(id, minor, status="processed", **more):
    data = {
        "id": id,
        "status": status,
        "domain": "test",
        "transaction_reference": "T1",
        "amount": minor,
        "currency": "NGN",
    }
    return {"event": f"refund.{status}", "data": data | more}


@pytest.mark.settings(worker=False)
async def test_a_dashboard_refund_with_another_id_does_not_complete_ours(world, merchant, paystack):
    await paystack.hook(bodies.charge_success("T1", 100_000))
    (receipt,) = await merchant.all("receipts")
    ours = await merchant.post("/v1/refunds", {"receipt": receipt["id"], "amount_minor": 30_000})
    books, actor = world.engine.books, Actor.engine(merchant.tenant.id)
    await payouts.about_to_send(books, actor, await payouts.get(world.db, merchant.tenant.id, ours["id"]))
    await payouts.sent(books, actor, ours["id"], "111")

    await paystack.hook(refund_event(222, 30_000))
    await paystack.hook(refund_event(111, 30_000, "failed"))

    assert len(await merchant.all("receipts")) == 2
    assert (await merchant.fresh("payouts", ours))["status"] == "failed"


@pytest.mark.settings(worker=False)
async def test_an_unsent_refund_is_not_sent_once_its_money_has_gone_back(world, merchant, paystack):
    await paystack.hook(bodies.charge_success("T1", 100_000))
    (receipt,) = await merchant.all("receipts")
    ours = await merchant.post("/v1/refunds", {"receipt": receipt["id"]})

    await paystack.hook(refund_event(222, 100_000))

    row = await payouts.get(world.db, merchant.tenant.id, ours["id"])
    assert not await payouts.about_to_send(world.engine.books, Actor.engine(merchant.tenant.id), row)
