"""Metrics and logs say what happened, and give nothing away."""

import json
import logging
import re

import pytest
import yaml
from prometheus_client.parser import text_string_to_metric_families
from yarl import URL

from risiti.api import server
from risiti.api.app import create_app
from risiti.api.request_log import RequestLog
from risiti.features.operations import metrics
from risiti.infra import logs
from risiti.infra.logs import log
from tests.support.helpers import ROOT, eventually
from tests.support.merchant import send

TOKEN = "a token for the scraper"


@pytest.fixture
def logged(capsys):
    logs.configure("info")
    yield lambda: [json.loads(line) for line in capsys.readouterr().err.splitlines()]
    logs.configure("warning")


async def _scrape(world, url, token=TOKEN):
    return await send(world.http, "GET", f"{url}/metrics", headers={"Authorization": f"Bearer {token}"})


def _samples(reply):
    return {
        (sample.name, *sample.labels.values()): sample.value
        for family in text_string_to_metric_families(reply.body.decode())
        for sample in family.samples
    }


async def test_metrics_are_private_and_add_up_over_processes(world, merchant, mpesa):
    one, two = [await world.process(metrics_token=TOKEN) for _ in range(2)]
    assert (await _scrape(world, world.url)).status == 404
    assert [(await _scrape(world, one.url, wrong)).status for wrong in ("", "wrong", "né")] == [401, 401, 401]

    for number in range(5):
        await mpesa.confirm(f"UAA100000{number}", 10, "NOBODY", server=(one, two)[number % 2].url)
        await send(world.http, "PROPFIND", f"{two.url}/made-up-{number}")
    await two.stop()

    async def counted():
        reply = await _scrape(world, one.url)
        return _samples(reply).get(("risiti_requests_total", "POST", "/hooks", "200")) == 5 and reply

    reply = await eventually(counted)
    samples, text = _samples(reply), reply.body.decode()
    assert samples["risiti_request_seconds_bucket", "+Inf", "/hooks"] == 5
    assert samples["risiti_requests_total", "other", "unknown", "404"] == 5
    assert samples["risiti_reviews_open", "unmatched"] == 5
    assert not re.search("ten_|con_|made-up|NOBODY", text)
    rules = yaml.safe_load((ROOT / "deploy" / "alerts.yml").read_text())["groups"][0]["rules"]
    alerted_on = {name.removesuffix("_bucket") for rule in rules for name in re.findall(r"risiti_\w+", rule["expr"])}
    assert alerted_on <= set(re.findall(r"# TYPE (\w+)", text))


async def test_a_request_is_logged_by_its_template_under_the_id_in_its_reply(world, merchant, mpesa, logged):
    listener, customer = server.bind("127.0.0.1", 0), await merchant.customer("AB102")
    url, secret = server.local_url(listener), URL(mpesa.webhook_url).parts[3]
    async with server.serving(RequestLog(create_app(world.engine), metrics.RequestCounts()), listener):
        await mpesa.confirm("UAA1000001", 10, "AB102", server=url)
        replies = [
            await merchant.via(url).request("GET", f"/v1/customers/{customer['id']}?phone=0700000001"),
            await mpesa.hook({}, mpesa.webhook_url.replace(secret, secret[::-1]), server=url),
            await send(world.http, "GET", f"{url}/return/{mpesa.id}/{secret}/pay_0"),
            await send(world.http, "GET", f"{url}/console/sign-in"),
        ]

    assert [(line["route"], line["status"], line["tenant"], line["request_id"]) for line in logged()] == [
        (route, reply.status, tenant, reply.headers["X-Request-Id"])
        for reply, (route, tenant) in zip(
            replies,
            [
                ("/v1/customers/{id}", merchant.tenant.id),
                ("/hooks", None),
                ("/return/{connection}/{secret}/{payment_id}", None),
                ("/console/sign-in", None),
            ],
            strict=True,
        )
    ]
    assert len({reply.headers["X-Request-Id"] for reply in replies}) == len(replies)


@pytest.mark.parametrize(
    ("text", "secret"),
    [
        ("POST /hooks/con_1/9f86d081884c7d659a2feaa0c55ad015/confirmation", "9f86d081"),
        ("Key (phone)=(+254700000001) exists", "700000"),
        ("to 0700 000 001.", "0700 000"),
        ("to 08030000001", "0803000"),
        ("to payer@example.com", "payer"),
        ("postgresql://risiti:hunter2@db/risiti", "hunter2"),
        ("redis://:hunter2@cache", "hunter2"),
        ("Authorization: Bearer hunter2", "hunter2"),
        ("input_value={'consumer_secret': 'hunter2 and more'}", "and more"),
        ("?apikey=hunter2&to=1", "hunter2"),
        ("sk_live_hunter2 whsec_hunter2+/= FLWSECK-hunter2-X rsk_test_hunter2", "hunter2"),
    ],
)
def test_no_way_into_the_log_lets_a_secret_through(logged, text, secret):
    log.info(text, plain=text, nested={"list": [text]}, error=ValueError(text))
    logging.getLogger("asyncio").error("It said %s", text)
    try:
        raise ValueError(text)
    except ValueError:
        log.exception("crashed")

    lines = logged()
    assert len(lines) == 3
    assert "ValueError" in lines[2]["exception"]
    assert secret not in json.dumps(lines)


def test_fields_are_hidden_by_name_and_ids_are_kept(logged):
    kept = {
        "job": "job_6478001234567890123456789",
        "status": 503,
        "route": "/pay/{token}",
        "at": "2026-03-01T08:00:00Z",
    }

    log.info("said", password="hunter2", phone=254700000001, **kept)

    (line,) = logged()
    assert line.items() >= (kept | {"password": "[hidden]", "phone": "***001"}).items()
