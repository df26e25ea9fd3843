"""A connection's balance, as its merchant sees it."""


async def balance_of(connection):
    return await connection.merchant.get(f"/v1/connections/{connection.id}/balance")


async def read(connection):
    await connection.merchant.world.until_idle()
    await connection.merchant.post(f"/v1/connections/{connection.id}/balance/refresh")
    await connection.merchant.world.until_idle()


async def held(connection):
    """The status, the books' figure and the provider's, in the provider's usual currency."""
    balance, currency = await balance_of(connection), connection.simulator.currency
    return balance["status"], balance["books"][currency], balance["provider"].get(currency)


async def ledger(merchant, account):
    """Debits less credits."""
    entries = await merchant.all("entries")
    return sum(each["amount_minor"] * ((each["debit"] == account) - (each["credit"] == account)) for each in entries)


async def needs(merchant):
    items = (await merchant.get("/v1/attention"))["data"]
    return [each["summary"] for each in items if each["kind"].startswith("balance.")]
