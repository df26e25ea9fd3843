"""Conformance: what the rail sends and what the simulator answers, against Paystack's OpenAPI file."""

import json
import re
from datetime import timedelta

import jsonschema
import pytest
import yaml

from risiti.common.money import Money
from risiti.infra.net.http import Client
from risiti.rails import nigeria
from risiti.rails.sending import Original
from risiti.rails.settling import Known
from risiti.rails.virtual_accounts import Holder, Identity
from risiti.testing.sandbox.simulator import OTP
from tests.support.helpers import SHARED
from tests.support.replay import attempt, transfer

SPEC = SHARED / "specs" / "paystack-openapi.yaml"
# Paystack's guides and samples have these, and its spec leaves them out.
UNLISTED_PARAMETERS = {"/transaction": {"perPage"}, "/transfer": {"perPage"}, "/refund": {"transaction"}}
UNLISTED_PARAMETERS |= {"/settlement": {"from", "subaccount"}, "/settlement/{id}/transactions": {"perPage"}}
UNLISTED_FIELDS = {"data": {"fee_charged"}, None: {"meta"}}


def resolved(spec, node):
    if isinstance(node, list):
        return [resolved(spec, each) for each in node]
    if not isinstance(node, dict):
        return node
    if "$ref" in node:
        _, _, section, name = node["$ref"].split("/")
        return resolved(spec, spec["components"][section][name])
    return {name: resolved(spec, value) for name, value in node.items()}


def schema_of(message):
    return message["content"]["application/json"]["schema"]


def exactly(schema, name=None):
    """Every field that Paystack always sends, and none that it lacks.

    The spec was made from examples, so any field may be null, and two have more types than it shows.
    """
    strict = {}
    if "type" in schema and name not in ("perPage", "metadata"):
        strict["type"] = [schema["type"], "null"]
    if "items" in schema:
        strict["items"] = exactly(schema["items"], name)
    if schema.get("properties"):
        fields = {field: exactly(each, field) for field, each in schema["properties"].items()}
        strict |= {"properties": dict.fromkeys(UNLISTED_FIELDS.get(name, ()), True) | fields}
        strict |= {"required": schema.get("required", []), "additionalProperties": False}
    return strict


async def use_every_call(world, connection):
    rail, simulator = (await world.engine.connections.by_id(connection.id)).rail, connection.simulator
    await rail.collect(attempt("pay-1"))
    await rail.query(attempt("pay-1"))
    simulator.approve(connection.charges[0])
    (paid,) = await rail.query(attempt("pay-1"))

    original = Original("pay-1", paid.says.keys, Money(100_000, "NGN"))
    sent = await rail.send(transfer("po-1", 30_000, original), None)
    await rail.query_payout(transfer("po-1", 30_000, original))
    await rail.query_payout(transfer("po-1", 30_000, original, sent.provider_id))
    simulator.outgoing.open_dispute(connection.money[0], 20_000)

    simulator.plan.payout, payout = "otp", transfer(rail.payout_reference("0" * 28))
    await rail.send(payout, await rail.prepare_payout(payout))
    assert await rail.banks(nigeria.BANKS)
    assert await rail.holder(nigeria.BANKS, payout.destination)
    await rail.resend_otp(payout)
    await rail.submit_otp(payout, OTP)
    await rail.query_payout(payout)

    now = world.clock.now()
    assert [page async for page in rail.listing(now - timedelta(hours=1), now, None)]

    simulator.settle(connection.account)
    simulator.top_up(connection.account, 500_000)
    assert [page async for page in rail.settlements(now, Known(now - timedelta(hours=1)), None)]
    assert await rail.balances()

    holder = Holder(reference="va-1", email="ada@example.com", name="Ada Obi", phone="+2348030000001")
    nameless = {"email": holder.email, "phone": holder.phone, "first_name": "", "last_name": ""}
    await rail.api.data("POST", "/customer", json=nameless)  # So that the rail has a name to add.
    identity = Identity(bvn="22222222221", bank_code="058", bank_account="0123456789")
    account = await rail.open_account(holder, identity, None)
    assert await rail.find_account(holder) == account
    # The simulator also serves these, which the rail has no use for.
    for path in ("/transaction", "/transfer", "/transferrecipient", "/dispute", "/dedicated_account"):
        (row,) = (await rail.api.data("GET", path, params={})).each()
        await rail.api.data("GET", f"{path}/{row['id'].id()}")
    await rail.api.data("GET", "/customer")
    await rail.close_account(account.provider_id)


@pytest.mark.skipif(not SPEC.exists(), reason="Paystack's spec is not beside this checkout")
@pytest.mark.settings(worker=False)
async def test_requests_and_replies_fit_the_spec(world, merchant, monkeypatch):
    spec, calls, request = yaml.load(SPEC.read_text(), yaml.CSafeLoader), [], Client.request
    connection = await merchant.connect("paystack", webhooks=False)

    async def recorded(self, method, url, **options):
        reply = await request(self, method, url, **options)
        calls.append((method.lower(), url.removeprefix(connection.simulator.url), options, reply))
        return reply

    monkeypatch.setattr(Client, "request", recorded)
    await use_every_call(world, connection)

    used, misfits = set(), set()
    for method, path, options, reply in calls:
        fitting = (each for each in spec["paths"] if re.fullmatch(re.sub(r"{\w+}", "[^/]+", each), path))
        template = path if path in spec["paths"] else next(fitting)
        operation = resolved(spec, spec["paths"][template][method])
        used.add((method, template))
        known = {each["name"] for each in operation.get("parameters", ())} | UNLISTED_PARAMETERS.get(template, set())
        assert options.get("params", {}).keys() <= known, path
        if method in ("post", "put"):
            schema = schema_of(operation["requestBody"])
            jsonschema.validate(options["json"], schema)
            assert options["json"].keys() <= {
                name for each in schema.get("allOf", [schema]) for name in each["properties"]
            }
        if path.startswith("/settlement"):  # The spec gives these only a placeholder for a reply.
            continue
        responses = {str(status): each for status, each in operation["responses"].items()}
        validator = jsonschema.Draft7Validator(exactly(schema_of(responses[str(reply.status)])))
        body = json.loads(reply.body)
        if "use_cursor" in options.get("params", {}):  # The spec describes only numbered pages.
            body["meta"] = None
        errors = validator.iter_errors(body)
        misfits |= {f"{method} {template} {each.json_path}: {each.message[:200]}" for each in errors}
    assert not misfits, "\n".join(sorted(misfits))
    assert len(used) == len(connection.simulator.routes())
