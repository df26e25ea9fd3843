"""The demo's story. Every line that it prints is read back from the database."""

import asyncio
import json
from dataclasses import dataclass
from typing import Any

from risiti.books.timeline import Step, timeline
from risiti.books.verify import verify
from risiti.cli.shell import console, show
from risiti.cli.stage import Stage
from risiti.money import Money
from risiti.sandbox.plan import Plan

_AMOUNT = Money(100_000, "KES")
_PATIENCE_SECONDS = 60
_STYLES = {"notice": "cyan", "entry": "green", "job": "magenta"}


@dataclass(frozen=True, slots=True)
class Outcome:
    request: dict[str, Any]
    timeline: list[Step]
    notices: int
    receipts: int
    fulfilments: int
    verified: bool


async def play(stage: Stage) -> Outcome:
    mpesa, shop = stage.sandbox.simulators["mpesa"], stage.sandbox.shop
    connection = await stage.connect("mpesa")
    await stage.call("POST", "/v1/endpoints", {"url": shop.url, "types": ["order.paid"]})
    mpesa.plan = Plan(payer_seconds=0.3)
    request = {
        "connection": connection["id"],
        "amount_minor": _AMOUNT.minor,
        "currency": "KES",
        "phone": "0700000001",
    }
    payment = await stage.call("POST", "/v1/payments", request | {"order": "ORDER-1"})
    await mpesa.settled()
    await mpesa.send(mpesa.callbacks[0])
    await stage.call("POST", f"/v1/connections/{connection['id']}/reconcile")

    async with asyncio.timeout(_PATIENCE_SECONDS):
        while True:
            steps = await timeline(stage.engine.db, stage.caller.tenant.id, payment["id"])
            steps = [step for step in steps if step.data.get("kind") != "payment.poll"]
            if all(step.data["status"] == "done" for step in steps if step.kind == "job"):
                break
            await asyncio.sleep(0.05)
    return Outcome(
        request=request,
        timeline=steps,
        notices=sum(step.kind == "notice" for step in steps),
        receipts=len((await stage.call("GET", "/v1/receipts"))["data"]),
        fulfilments=len(shop.events("order.paid")),
        verified=not any(result.broken for result in await verify(stage.engine.db)),
    )


def tell(stage: Stage, outcome: Outcome, *, serving: bool, as_json: bool) -> None:
    if as_json:
        counts = {name: getattr(outcome, name) for name in ("notices", "receipts", "fulfilments", "verified")}
        show({"url": stage.url, "api_key": stage.api_key, **counts, "timeline": outcome.timeline}, as_json)
        return
    console.print(
        f"\n{_AMOUNT} by STK Push. The simulated M-Pesa reports it by three webhooks, and then by a pull.\n",
        style="bold",
    )
    for step in outcome.timeline:
        seconds = (step.at - outcome.timeline[0].at).total_seconds()
        console.print(f"  {seconds:6.3f}s  {step.kind:<7} {_describe(step)}", style=_STYLES.get(step.kind))
    console.print(
        f"\n{outcome.notices} notices, {outcome.receipts} receipt, {outcome.fulfilments} fulfilment. "
        f"The invariants {'hold' if outcome.verified else 'are BROKEN'}.",
        style="bold",
    )
    if serving:
        body = json.dumps(outcome.request | {"order": "ORDER-2"})
        console.print(f"\nServing on {stage.url} (API docs at /docs) until Ctrl-C. Pay again, then repeat the line:\n")
        console.print(
            f"curl {stage.url}/v1/payments -H 'Authorization: Bearer {stage.api_key}' "
            f"-H 'Idempotency-Key: order-2' -H 'Content-Type: application/json' -d '{body}'\n"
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
            return f"{data['kind']} of {data['event']}: {data['history'][-1]['note']}"
