"""Keys, connections and lists."""


async def test_keys_are_created_rotated_and_revoked(world, merchant):
    async def works(key):
        other = merchant.via(world.url)
        other.api_key = key["api_key"]
        return (await other.request("GET", "/v1/orders")).status == 200

    first = await merchant.post("/v1/keys", {"name": "Till"})
    second = await merchant.post(f"/v1/keys/{first['id']}/rotate", {"grace_seconds": 60})
    assert (await works(first), await works(second), second["name"]) == (True, True, "Till")
    await world.advance(seconds=61)
    assert (await works(first), await works(second)) == (False, True)
    await merchant.post(f"/v1/keys/{second['id']}/revoke")
    assert not await works(second)
    assert all("api_key" not in key for key in await merchant.all("keys"))


async def test_a_key_cannot_get_itself_a_stronger_one(world):
    strong = await world.merchant()
    (strong_key,) = await strong.all("keys")
    strong.api_key = (await strong.post("/v1/keys"))["api_key"]

    assert (await strong.request("POST", "/v1/keys", {"payouts": True})).status == 403
    assert (await strong.request("POST", f"/v1/keys/{strong_key['id']}/rotate")).status == 403


async def test_a_changed_connection_keeps_its_url_and_a_disabled_one_still_books(merchant, mpesa):
    customer = await merchant.customer("AB102")

    changed = await merchant.patch(f"/v1/connections/{mpesa.id}", {"credentials": {"passkey": "new"}, "enabled": False})
    await mpesa.confirm("UAA1000001", 400, "AB102")

    assert (changed["webhook_url"], changed["details"]["shortcode"]) == (mpesa.webhook_url, mpesa.account)
    assert (await merchant.request("POST", "/v1/payments", mpesa.form())).status == 409
    assert await merchant.credit(customer) == 40_000


async def test_stored_secrets_cannot_be_pointed_at_another_server(world, merchant, paystack):
    path, elsewhere = f"/v1/connections/{paystack.id}", {"base_url": world.shop.url}

    assert (await merchant.request("PATCH", path, elsewhere)).status == 422
    assert (await merchant.request("PATCH", path, elsewhere | {"credentials": paystack.credentials})).status == 200


async def test_a_list_pages_newest_first(merchant):
    for number in range(5):
        await merchant.order(f"O{number}")

    first = await merchant.get("/v1/orders", limit=3)
    rest = await merchant.get("/v1/orders", limit=3, cursor=first["next_cursor"])

    assert [order["reference"] for order in first["data"] + rest["data"]] == ["O4", "O3", "O2", "O1", "O0"]
    assert rest["next_cursor"] is None
    assert (await merchant.request("GET", "/v1/orders?limit=501")).json["errors"][0]["field"] == "limit"


async def test_a_customer_is_changed_field_by_field(merchant):
    customer = await merchant.customer("AB102", phone="0700 000 001", email="a@example.com")
    await merchant.customer("AB103")
    path = f"/v1/customers/{customer['id']}"

    changed = await merchant.patch(path, {"name": "Renamed", "email": None})

    assert (changed["name"], changed["phone"], changed["email"]) == ("Renamed", "+254700000001", None)
    assert (await merchant.request("PATCH", path, {"account_number": "ab-103"})).status == 409
