from risiti.rails.calls import misconfigured
from risiti.rails.mpesa import pull


async def register(connection):
    reply = await connection.merchant.request("POST", f"/v1/connections/{connection.id}/register")
    return reply.status, reply.json.get("message") or reply.json["detail"]


async def status_of(connection):
    return (await connection.merchant.get(f"/v1/connections/{connection.id}/registration"))["status"]


async def test_only_urls_that_may_be_anothers_are_to_be_deleted(world, merchant):
    ours = await merchant.connect(webhooks=False)
    assert await status_of(ours) == "unregistered"
    await register(ours)
    status, said = await register(ours)
    assert (status, "already registered" in said, "delete" in said) == (200, True, False)
    assert await status_of(ours) == "registered"

    rival = await (await world.merchant()).connect(webhooks=False, credentials=ours.credentials)
    status, said = await register(rival)
    assert (status, "delete them" in said) == (409, True)
    await rival.merchant.patch(f"/v1/connections/{rival.id}", {"credentials": {"nominated_number": "0700000009"}})
    status, said = await register(rival)
    assert (status, "Pull is registered" in said, await status_of(rival)) == (200, True, "unregistered")

    await merchant.patch(f"/v1/connections/{ours.id}", {"credentials": {"shortcode": "600999"}})
    assert await status_of(ours) == "outdated"


async def test_a_notice_shows_that_urls_registered_elsewhere_are_ours(world, merchant):
    ours = await merchant.connect(webhooks=False)
    await register(ours)
    await world.db.execute("UPDATE connections SET registered_at = NULL, registered_for = NULL")
    await ours.confirm("UCE6AAA001", 70, "A1")

    status, said = await register(ours)

    assert (status, "delete" in said, await status_of(ours)) == (200, False, "reporting")
    assert await status_of(await merchant.connect("tuma")) == "not_needed"


async def test_urls_are_remembered_although_pull_was_refused(merchant, monkeypatch):
    async def refuse(*_):
        raise misconfigured("1002", "Daraja refused to register Pull.")

    monkeypatch.setattr(pull, "register", refuse)
    ours = await merchant.connect(webhooks=False, credentials={"nominated_number": "0700000009"})

    status, said = await register(ours)

    assert (status, "will be reported here" in said, "refused" in said) == (409, True, True)
    assert (await status_of(ours), "delete" in (await register(ours))[1]) == ("registered", False)
