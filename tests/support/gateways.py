"""What the tests of Paystack, Monnify and Flutterwave share."""

GATEWAYS = ["paystack", "monnify", "flutterwave"]
LONG_AGO = "2020-01-01T00:00:00Z"


async def connect_again(connection):
    """The same account, after its keys were regenerated. Its webhooks now go to the new connection."""
    keys = {name: f"{key}~2" for name, key in connection.credentials.items() if name in ("api_key", "secret_key")}
    return await connection.merchant.connect(
        connection.simulator.provider, credentials=connection.credentials | keys, books_from=LONG_AGO
    )


async def pull(connection, **window):
    return await connection.merchant.post(f"/v1/connections/{connection.id}/reconcile", window)


async def booked(merchant):
    """Each receipt that stands, as its direction and amount, oldest first."""
    return [
        (each["direction"], each["amount_minor"]) for each in await merchant.all("receipts") if not each["merged_into"]
    ]


async def review_kinds(merchant):
    return [review["kind"] for review in await merchant.open_reviews()]


async def resolve(merchant, review, action):
    return await merchant.post(f"/v1/reviews/{review['id']}/resolve", {"action": action})
