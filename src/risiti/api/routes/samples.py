from risiti.api.params import TheCaller, TheEngine, router_for
from risiti.features.webhooks import samples
from risiti.features.webhooks.samples import NewSample, SampleDelivery

router = router_for("Events")


@router.post("/endpoints/{id}/test")
async def send_test_event(engine: TheEngine, caller: TheCaller, id: str, form: NewSample) -> SampleDelivery:
    """Sends one signed event marked `"test": true`, and says how the endpoint answered.

    A live tenant may send only `endpoint.test`, which has no data.
    """
    return await samples.send(engine, caller.tenant, id, form)
