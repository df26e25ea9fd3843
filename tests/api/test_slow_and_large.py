"""Clients that send too much before the body, or take too long."""

import asyncio
import json
import socket
import sys
from contextlib import asynccontextmanager, suppress

import pytest
from yarl import URL

from risiti.api import protocol, server
from risiti.api.app import create_app
from tests.support import banks, bodies
from tests.support.merchant import send


@pytest.fixture
def impatient(monkeypatch):
    monkeypatch.setattr(protocol, "PATIENCE_SECONDS", 1)


@asynccontextmanager
async def connected(url):
    reader, writer = await asyncio.open_connection("127.0.0.1", URL(url).port)
    try:
        yield reader, writer
    finally:
        writer.transport.abort()


async def all_that_is_said(url, first, drip=b""):
    """Sends `first`, and then `drip` again and again, until the server hangs up."""

    async def keep_dripping():
        while drip:
            writer.write(drip)
            await asyncio.sleep(0.1)

    async with connected(url) as (reader, writer), asyncio.TaskGroup() as tasks, asyncio.timeout(15):
        writer.write(first)
        dripping = tasks.create_task(keep_dripping())
        said = await reader.read()
        dripping.cancel()
    return said


def problem_in(said):
    head, _, body = said.partition(b"\r\n\r\n")
    return int(head.split()[1]), json.loads(body)["type"].removeprefix("urn:risiti:")


def post(path, *headers):
    return "\r\n".join((f"POST {path} HTTP/1.1", "Host: x", *headers, "", "")).encode()


async def test_a_head_over_the_limit_is_refused_whatever_makes_it_large(world, mpesa):
    start, much = b"GET /healthz HTTP/1.1\r\n", b"a" * (1 << 20)
    chunked = post(URL(mpesa.webhook_url).path, "Transfer-Encoding: chunked")

    for request in (
        start + b"X: " + much * 60 + b"\r\n\r\n",
        start + b"X: " + much[: protocol.MAX_HEAD_BYTES] + b"\r\n\r\n",
        start + b"X: y\r\n" * 20_000 + b"\r\n",
        b"GET /" + much,
        chunked + b"2\r\n{}\r\n0\r\nTrailer: " + much,
    ):
        assert problem_in(await all_that_is_said(world.url, request)) == (431, "headers-too-large")


async def test_large_heads_and_bodies_within_the_limits_do_not_add_up(merchant, mpesa):
    customer = await merchant.customer("AB102")

    for number in range(3):
        body = bodies.confirmation(f"UAA100000{number}", 100, "AB102", mpesa.account) | {"Padding": "a" * 200_000}
        assert (await mpesa.hook(body, headers={"X-Trace": "a" * 60_000})).status == 200

    assert await merchant.credit(customer) == 30_000


@pytest.mark.usefixtures("impatient")
async def test_a_client_that_stalls_or_drips_is_hung_up_on(world, merchant, mpesa, capsys):
    notice = post(URL(mpesa.webhook_url).path, "Content-Length: 5000")
    call = post("/v1/orders", f"Authorization: Bearer {merchant.api_key}", "Content-Length: 5000")

    silent, blank, unwanted, *late = await asyncio.gather(
        all_that_is_said(world.url, b""),
        all_that_is_said(world.url, b"", drip=b"\r\n"),
        all_that_is_said(world.url, post("/v1/orders", "Content-Length: 9000000000"), drip=b"a" * 50_000),
        all_that_is_said(world.url, b"GET /healthz HT"),
        all_that_is_said(world.url, b"GET /healthz HTTP/1.1\r\nX: ", drip=b"a"),
        all_that_is_said(world.url, notice),
        all_that_is_said(world.url, notice, drip=b" "),
        all_that_is_said(world.url, call, drip=b" "),
        all_that_is_said(world.url, post("/console/sign-in", "Content-Length: 5000"), drip=b" "),
    )

    assert (silent, blank, problem_in(unwanted)[0]) == (b"", b"", 401)
    assert [problem_in(said) for said in late[:5]] == [(408, "request-timeout")] * 5
    assert "request_crashed" not in capsys.readouterr().err


@pytest.mark.usefixtures("impatient")
async def test_a_steady_upload_and_a_slow_answer_are_both_waited_for(world, merchant, mpesa):
    customer = await merchant.customer("AB102")

    async def steadily():
        yield bodies.encoded(bodies.confirmation("UAA1000001", 100, "AB102", mpesa.account))
        for _ in range(15):
            yield b" " * protocol.BODY_STEP_BYTES
            await asyncio.sleep(0.2)

    async with world.db.transaction() as tx:
        await tx.execute("LOCK TABLE orders IN EXCLUSIVE MODE")
        order = asyncio.create_task(merchant.order("A-1"))
        upload = asyncio.create_task(send(world.http, "POST", mpesa.webhook_url, data=steadily()))
        await asyncio.sleep(3)

    assert ((await order)["reference"], (await upload).status) == ("A-1", 200)
    assert await merchant.credit(customer) == 10_000


@pytest.mark.skipif(sys.platform != "linux", reason="it is Linux that hangs up")
async def test_a_client_that_never_reads_its_reply_is_hung_up_on(monkeypatch):
    monkeypatch.setattr(server, "UNREAD_SECONDS", 1)
    listener, hung_up = server.bind("127.0.0.1", 0), asyncio.Event()

    async def app(scope, receive, send):
        await send({"type": "http.response.start", "status": 200})
        await send({"type": "http.response.body", "body": bytes(20 << 20), "more_body": True})
        while (await receive())["type"] != "http.disconnect":
            pass
        hung_up.set()

    async with server.serving(app, listener):
        with socket.create_connection(listener.getsockname()) as client, suppress(TimeoutError):
            client.sendall(b"GET / HTTP/1.1\r\nHost: x\r\n\r\n")
            await asyncio.wait_for(hung_up.wait(), 20)
        assert hung_up.is_set()


async def test_a_provider_that_hangs_up_and_tries_again_leaves_nothing_to_review(world, merchant):
    bank = await banks.connect(merchant, "coop")
    head = f"POST {URL(bank.webhook_url).path} HTTP/1.1\r\nHost: x\r\nContent-Length: 100\r\nExpect: 100-continue"
    async with connected(bank.webhook_url) as (reader, writer):
        writer.write(f"{head}\r\n\r\n".encode())
        assert b" 100 " in await reader.readline()  # The server has begun to read the body.

    for id in ("T1", "T2"):
        await banks.notify(bank, banks.coop_credit(bank, id, "Rent"))

    assert await merchant.all("reviews", kind="reconciliation_gap") == []


async def test_a_caller_that_hangs_up_is_no_fault_of_the_server(world, merchant):
    path, sent = "/v1/payments", []
    headers = [(b"authorization", f"Bearer {merchant.api_key}".encode())]

    async def hung_up():
        return {"type": "http.disconnect"}

    async def keep(message):
        sent.append(message)

    scope = {"type": "http", "method": "GET", "path": path, "query_string": b"", "headers": headers}
    await create_app(world.engine)(scope, hung_up, keep)

    assert (sent[0]["status"], b"cut short" in sent[1]["body"]) == (400, True)
