"""The one payment that `risiti demo` makes. Every line that it prints is read back from the database."""

import asyncio
import json
import secrets
from dataclasses import asdict, dataclass
from datetime import timedelta
from typing import Any

from risiti.app import verify
from risiti.cli.shared import console, show
from risiti.common.clock import iso
from risiti.common.money import Money
from risiti.features.reports.timeline import Step, timeline
from risiti.testing.demo.installation import Installation
from risiti.testing.sandbox.plan import Plan

_AMOUNT = Money(100_000, "KES")
_ACCOUNT, _LOGIN, _PHONE = "AC-1000", "corner-shop", "0700000001"
_TIMEOUT_SECONDS = 60
_STYLES = {"notice": "cyan", "entry": "green", "job": "magenta"}


@dataclass(frozen=True, slots=True)
class Outcome:
    request: dict[str, Any]
    timeline: list[Step]
    notices: int
    receipts: int
    fulfilments: int
    extensions: list[str]
    texts: list[str]
    coas: list[str]
    verified: bool


async def run(installation: Installation) -> Outcome:
    mpesa, shop = installation.sandbox.simulators["mpesa"], installation.sandbox.shop
    connection = await installation.connect("mpesa")
    await installation.call("POST", "/v1/endpoints", {"url": shop.url, "types": ["payment.completed"]})
    subscription = await _subscriber_online(installation)
    mpesa.plan = Plan(payer_seconds=0.3)
    request = {"connection": connection["id"], "amount_minor": _AMOUNT.minor, "currency": "KES", "phone": _PHONE}
    payment = await installation.call("POST", "/v1/payments", request | {"customer": _ACCOUNT})
    await mpesa.until_idle()
    await mpesa.send(mpesa.callbacks[0])
    await installation.call("POST", f"/v1/connections/{connection['id']}/reconcile")
    await asyncio.wait_for(installation.until_idle(), _TIMEOUT_SECONDS)

    async def listed(resource: str) -> Any:
        return (await installation.call("GET", f"/v1/{resource}"))["data"]

    steps = await timeline(installation.engine.db, installation.caller.tenant.id, payment["id"])
    steps = [step for step in steps if step.data.get("kind") != "payment.poll"]
    return Outcome(
        request=request,
        timeline=steps,
        notices=sum(step.kind == "notice" for step in steps),
        receipts=len(await listed("receipts")),
        fulfilments=len(shop.events("payment.completed")),
        extensions=[
            f"from {subscription['paid_until'][:10]} to {event['data']['paid_until'][:10]}"
            for event in await listed("events?type=subscription.extended")
        ],
        texts=[message["text"] for message in await listed("messages?status=sent")],
        coas=[job["history"][-1]["note"] for job in await listed("jobs?kind=radius.session&status=done")],
        verified=not any(result.broken for result in await verify(installation.engine.db)),
    )


async def _subscriber_online(installation: Installation) -> Any:
    """Someone with a session open, and three days left."""
    await installation.call("POST", "/v1/subscriptions/cutoffs/confirm", {})
    await installation.call("POST", "/v1/channels", installation.sandbox.sms["africastalking"].channel())
    await installation.call(
        "POST", "/v1/customers", {"account_number": _ACCOUNT, "name": "Corner Shop", "phone": _PHONE}
    )
    price = {"name": "Home 10", "amount_minor": _AMOUNT.minor, "currency": "KES", "period": "P1M"}
    plan = await installation.call("POST", "/v1/plans", price | {"download_kbps": 10_000, "upload_kbps": 5000})
    paid_until = iso(installation.engine.clock.now() + timedelta(days=3))
    form = {"customer": _ACCOUNT, "plan": plan["id"], "login": _LOGIN, "paid_until": paid_until}
    subscription = await installation.call("POST", "/v1/subscriptions", form)
    router = await installation.network()
    password = {"password": secrets.token_urlsafe()}
    await installation.call("POST", f"/v1/subscriptions/{subscription['id']}/password", password)
    await router.connect(_LOGIN)
    await asyncio.wait_for(installation.until_idle(), _TIMEOUT_SECONDS)
    return subscription


def report(installation: Installation, outcome: Outcome, *, serving: bool, as_json: bool, **more: str) -> None:
    """Prints the outcome. `more` gives further fields for the JSON form."""
    if as_json:
        facts = {name: value for name, value in asdict(outcome).items() if name != "request"}
        show({"url": installation.url, "api_key": installation.api_key, **more, **facts}, as_json)
        return
    console.print(
        f"\nA subscriber pays {_AMOUNT} by STK Push. "
        "The simulated M-Pesa reports it by three webhooks, and then by a pull.\n",
        style="bold",
    )
    for step in outcome.timeline:
        seconds = (step.at - outcome.timeline[0].at).total_seconds()
        console.print(f"  {seconds:6.3f}s  {step.kind:<7} {_describe(step)}", style=_STYLES.get(step.kind))
    console.print()
    for what, lines in (("Extended", outcome.extensions), ("SMS", outcome.texts), ("Router", outcome.coas)):
        for line in lines:
            console.print(f"  {what:<8} {line}")
    console.print(
        f"\n{outcome.notices} notices, {outcome.receipts} receipt, {outcome.fulfilments} fulfilment: "
        f"{len(outcome.extensions)} extension, {len(outcome.texts)} SMS, {len(outcome.coas)} CoA. "
        f"The invariants {'hold' if outcome.verified else 'are BROKEN'}.",
        style="bold",
    )
    if serving:
        body = json.dumps(outcome.request | {"order": "ORDER-1"})
        console.print(
            f"\nServing on {installation.url} (API docs at /docs) until Ctrl-C. Pay again, then repeat the line:\n"
        )
        console.print(
            f"curl {installation.url}/v1/payments -H 'Authorization: Bearer {installation.api_key}' "
            f"-H 'Idempotency-Key: order-1' -H 'Content-Type: application/json' -d '{body}'\n"
        )


def _describe(step: Step) -> str:
    data = step.data
    match step.kind:
        case "notice":
            return f"{data['kind']} by {data['route']}: {data['outcome']}"
        case "entry":
            debit, credit = (data[side].partition(":")[0] for side in ("debit", "credit"))
            return f"{Money(data['amount_minor'], data['currency'])}: debit {debit}, credit {credit}"
        case "change":
            subject = {"pay": "payment", "ord": "order", "rct": "receipt", "rev": "review"}[data["subject"][:3]]
            return f"{subject} {data['before'] or 'new'} -> {data['after']}"
        case "event":
            return str(data["type"])
        case "job":
            note = data["history"][-1]["note"] if data["history"] else None
            return f"{data['kind']}: {note or data['status']}"
