"""How many files a process takes at a time."""

import asyncio
from contextlib import AsyncExitStack

import pytest
from yarl import URL

from risiti.api import uploads
from tests.support.console import signed_in
from tests.support.helpers import eventually

FILE, PATH = b"Account,Name\nA1,Acacia Salon\n", "/v1/customers/import"


@pytest.fixture
async def begin(world):
    """Sends an upload's headers, and gives the server's first line. It says 100 only when it wants the body."""

    async def begin(api_key, path=PATH):
        reader, writer = await asyncio.open_connection("127.0.0.1", URL(world.url).port)
        stack.callback(writer.close)
        writer.write(
            f"POST {path} HTTP/1.1\r\nHost: x\r\nAuthorization: Bearer {api_key}\r\n"
            f"Expect: 100-continue\r\nContent-Length: {len(FILE)}\r\n\r\n".encode()
        )
        return int((await reader.readuntil(b"\r\n\r\n")).split()[1]), reader, writer

    async with AsyncExitStack() as stack:
        yield begin


async def test_an_upload_too_many_is_refused_before_its_body_and_taken_once_there_is_room(world, merchant, begin):
    other, third = await world.merchant(), await world.merchant()
    clerk = await signed_in(third, "clerk")
    preview = await clerk.submit("/console/files", "/customers", file=FILE)
    callers = ["a stranger's key", *[merchant.api_key] * 4, other.api_key, third.api_key]

    begun = [await begin(api_key) for api_key in callers]

    assert [status for status, _, _ in begun] == [401, 100, 100, 100, 503, 100, 503]
    assert (await begin(third.api_key, "/v1/statements?connection=con_1"))[0] == 503
    for page in (
        await clerk.submit("/console/files", "/customers", file=FILE),
        await clerk.send(preview.form("/confirm")),
    ):
        assert (page.status, "Other files are being imported" in page.text) == (503, True)
    await third.customer("B2")  # Other requests are not held up.

    begun[1][2].close()

    async def is_taken():
        return (await third.request("POST", PATH, data=FILE)).status == 200

    await eventually(is_taken)
    assert len(await third.all("customers")) == 2


async def test_a_sender_that_stalls_loses_its_place(merchant, begin, monkeypatch):
    monkeypatch.setattr(uploads, "BODY_SECONDS", 0.01)

    for _ in range(uploads.MAX_UPLOADS + 1):
        _, reader, _ = await begin(merchant.api_key)
        assert b" 408 " in await reader.readline()
