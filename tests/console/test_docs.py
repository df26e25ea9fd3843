import html
import re
from types import SimpleNamespace

from risiti.outbox.event_types import EVENT_TYPES
from tests.support.console import Visitor


async def test_the_docs_show_every_operation_with_no_script_and_no_broken_link(world, merchant):
    page, document = await (await Visitor.arrive(world)).get("/docs"), await merchant.get("/openapi.json")

    for path, methods in document["paths"].items():
        for method in methods:
            assert f"{method.upper()} {path} " in page.text
    assert "amount_minor integer required above 0" in page.text
    ids = {has["id"] for _, has in page.tags if "id" in has}
    assert {link for link in page.links if link.removeprefix("#") not in ids} == {"/openapi.json"}
    assert not {tag for tag, _ in page.tags} & {"script", "link", "img"}
    assert page.headers["Content-Security-Policy"].startswith("default-src 'none'")


async def test_the_docs_show_events_errors_credentials_and_where_a_key_is_needed(world):
    text = (await (await Visitor.arrive(world)).get("/docs")).text

    assert [type_ for type_ in EVENT_TYPES if f" {type_} " not in text] == []
    assert "order.paid Order The order is paid in full." in text
    assert "urn:risiti:breaker-open" in text
    assert "consumer_secret password required" in text
    assert "Idempotency-Key string required" in text.partition("POST /v1/payments ")[2].partition("Body")[0]


async def test_the_docs_own_check_of_a_signature_passes_a_real_delivery_and_no_other(world, merchant):
    page = (await merchant.request("GET", "/docs")).body.decode()
    exec(html.unescape(re.search(r"<pre.*?><code>(.*?)</code>", page, re.DOTALL)[1]), example := {})
    endpoint = await merchant.post("/v1/endpoints", {"url": world.shop.url})
    rotated = await merchant.post(f"/v1/endpoints/{endpoint['id']}/rotate")
    await merchant.post(f"/v1/orders/{(await merchant.order('A-1'))['id']}/cancel")
    await world.until_idle()
    (sent,), is_authentic = world.shop.deliveries, example["is_authentic"]

    assert is_authentic(endpoint["secret"], sent.headers, sent.body)
    assert is_authentic(rotated["secret"], sent.headers, sent.body)
    assert not is_authentic(rotated["secret"], sent.headers, sent.body + b" ")
    assert not is_authentic(rotated["secret"], {}, sent.body)
    example["time"] = SimpleNamespace(time=lambda: world.clock.now().timestamp() + 600)
    assert not is_authentic(rotated["secret"], sent.headers, sent.body)
