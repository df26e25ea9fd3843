"""An ISP that has one of everything that the console can show, made through the real paths."""

from datetime import timedelta

from risiti.console import routing
from risiti.testing.sandbox.routeros import open_routeros
from tests.features.access.isp import Isp
from tests.support.console import invite
from tests.support.helpers import eventually
from tests.support.money_out import pay_out

CODE = "UCE1AAA001"
_NAMED = {"provider": "mpesa", "gateway": "africastalking", "name": "receipt", "month": "2020-01"}


async def furnish(merchant, cluster, text=str):
    """Gives an id for each word that a path has before a parameter. `text` dresses each piece of users' text."""
    world = merchant.world
    routeros = await world.stack.enter_async_context(open_routeros())
    mikrotik = await merchant.post("/v1/mikrotik_routers", routeros.form | {"name": text("Old tower")})
    await merchant.patch(f"/v1/mikrotik_routers/{mikrotik['id']}", {"enabled": False})  # To make way for RADIUS.
    isp = await Isp.open(merchant, cluster)
    mpesa, router = isp.mpesa, await isp.router(name=text("Main tower"))
    paystack = await merchant.connect("paystack", name=text("Paystack"))
    await merchant.patch(f"/v1/plans/{isp.plan['id']}", {"name": text("Home 10")})
    channel = await merchant.post("/v1/channels", world.sandbox.sms["africastalking"].channel() | {"name": text("SMS")})
    subscription = await isp.subscriber("AB102", name=text("Sample Customer"), phone="0700000001")
    types = ["payment.completed", "order.paid"]
    endpoint = await merchant.post("/v1/endpoints", {"url": world.shop.url, "types": types})

    world.shop.status = 410  # Which ends the job at once.
    payment = await mpesa.pay(customer=subscription["customer"], reference=text("Web sale"))
    await mpesa.call_back(payment, CODE)
    await mpesa.call_back(payment, CODE)
    await mpesa.confirm(CODE, 1000, payment["code"], FirstName=text("SAMPLE"))
    await world.until_idle()
    await mpesa.confirm("UCE1AAA002", 450, text("AB1O2"), FirstName=text("PAYER"))
    await mpesa.confirm("UCE1AAA002", 540, text("AB1O2"), FirstName=text("PAYER"))
    await mpesa.hook(text("Not a notice").encode())
    await mpesa.call_back(await mpesa.pay(), result=1032)
    order = await merchant.order(text("INV-7"), customer=subscription["customer"])
    await mpesa.pay(order=order["reference"], customer=subscription["customer"])

    paystack.simulator.plan.payout = "otp"
    destination = {"bank_code": "058", "account": "0123456789", "name": text("A supplier")}
    payout = await pay_out(paystack, destination=destination, reason=text("Cable"))

    async def asks_for_password():
        return (await merchant.fresh("payouts", payout))["needs_otp"]

    await eventually(asks_for_password)
    holder = {"connection": paystack.id, "customer": "AB102", "email": "sample@example.com"}
    bank_account = await merchant.post("/v1/virtual-accounts", holder)
    lookup = await merchant.post("/v1/lookups", {"connection": mpesa.id, "code": "UCE1AAA009"})
    since = (world.clock.now() - timedelta(hours=1)).isoformat()
    report = await merchant.post(f"/v1/connections/{mpesa.id}/reconcile", {"since": since})
    columns = {"date": "Date", "id": "Ref", "details": "Details", "amount": "Amount"}
    mapping = await merchant.post("/v1/mappings", {"name": text("Bank"), "currency": "KES", "columns": columns})
    own = {"connection": mpesa.id, "amount_minor": 90_000, "currency": "KES", "number": text("UCE1AAA050")}
    settlement = await merchant.post("/v1/settlements", own)
    key = await merchant.post("/v1/keys", {"name": text("Shop")})
    gift = {"kind": "give_days", "days": 1, "reason": text("An outage")}
    action = await merchant.post("/v1/bulk_actions", {"selection": {}, "action": gift})
    trial = await merchant.post("/v1/trials", {"connection": paystack.id, "email": "sample@example.com"})
    await invite(merchant)
    await isp.insert("radcheck", "guest", "Auth-Type", "Accept")
    await isp.insert("radcheck", "stranger", "Auth-Type", "Accept")
    digest = (await merchant.post("/v1/login_repairs/preview", {"logins": ["guest"]}))["digest"]
    repair = await merchant.post("/v1/login_repairs", {"logins": ["guest"], "digest": digest})
    await world.until_idle()
    (receipt,) = await merchant.all("receipts", number=CODE)
    rows = {
        "actions": action,
        "amount": (await merchant.all("reviews", kind="amount_differs"))[0],
        "bank-accounts": bank_account,
        "channels": channel,
        "connections": {"id": mpesa.id},
        "customers": {"id": subscription["customer"]},
        "endpoints": endpoint,
        "jobs": (await merchant.all("jobs", status="dead"))[0],
        "keys": key,
        "lookups": lookup,
        "mappings": mapping,
        "mikrotik-routers": mikrotik,
        "notices": (await merchant.all("notices"))[0],
        "orders": order,
        "payments": payment,
        "payouts": payout,
        "plans": isp.plan,
        "radius-databases": isp.database,
        "receipts": receipt,
        "repairs": repair,
        "reports": report,
        "reviews": (await merchant.open_reviews())[0],
        "routers": router.view,
        "settlements": settlement,
        "subscriptions": subscription,
        "trials": trial,
    }
    member = (await invite(merchant, "clerk")).member
    return {word: row["id"] for word, row in rows.items()} | {"balances": rows["connections"]["id"], "staff": member.id}


async def draft(owner):
    """What a payout's confirmation page has in its path."""
    page = await owner.get("/console/payouts/new")
    form = page.form("/payouts/new")

    page = await owner.send(form, {"destination.phone": "0700000004"}, amount="1,200")  # Through the preselected one.
    assert page.path.startswith("/console/payouts/confirm/"), page.text
    return page.path.rpartition("/")[2]


async def drafted_correction(owner, ids, markup=""):
    """What a correction's confirmation page has in its path."""
    path = f"/console/subscriptions/{ids['subscriptions']}/extend"
    page = await owner.submit(path, "Show the effect", reason="An outage" + markup)
    assert page.path.startswith("/console/corrections/"), page.text
    return page.path.rpartition("/")[2]


def filled(route, ids):
    if route.path == "/console/reviews/{id}/amount":  # Only one kind of review has this page.
        return route.path.format(id=ids["amount"])
    words = route.path.format(id="{}", draft="{}", **_NAMED).split("/")
    return "/".join(ids[words[at - 1]] if word.startswith("{") else word for at, word in enumerate(words))


def guarded(method=None):
    return [each for each in routing.routes() if each.role != "public" and method in (None, each.method)]
