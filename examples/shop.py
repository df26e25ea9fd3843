"""A shop that sells one thing through Risiti. Paste the lines that `risiti dev` prints, then run this file.

It keeps what it has shipped in memory. A real shop uses a table with a unique order reference.
"""

import asyncio
import hmac
import json
import os
import secrets
import socket
import time
from base64 import b64decode, b64encode
from contextlib import suppress
from html import escape

from aiohttp import ClientSession, web

PRICE = {"amount_minor": 100_000, "currency": "KES"}
METHODS = {"M-Pesa": os.environ["MPESA"], "Card": os.environ["PAYSTACK"]}


def is_authentic(secret, headers, body):
    """Standard Webhooks: an HMAC of the id, the time and the raw body. Its libraries do the same."""
    sent_at = headers.get("webhook-timestamp", "")
    signed = f"{headers.get('webhook-id')}.{sent_at}.".encode(errors="replace") + body
    expected = b"v1," + b64encode(hmac.digest(b64decode(secret.removeprefix("whsec_")), signed, "sha256"))
    given = headers.get("webhook-signature", "").encode(errors="replace").split()
    return any(hmac.compare_digest(each, expected) for each in given) and abs(time.time() - int(sent_at)) < 300


def page(body):
    return web.Response(text=f"<!doctype html><title>Shop</title><h1>Coffee, 1 kg</h1>{body}", content_type="text/html")


class Shop:
    def __init__(self, url, risiti):
        self.url, self.risiti, self.secret, self.shipped = url, risiti, None, set()

    async def call(self, method, path, **options):
        async with self.risiti.request(method, path, **options) as response:
            answer = await response.json()
        if not response.ok:
            raise web.HTTPBadGateway(text=answer["detail"])
        return answer

    async def front(self, request):
        raise web.HTTPSeeOther(f"/orders/{secrets.token_hex(6)}")

    async def order(self, request):
        """The payer lands here too. The query string that they bring is never believed."""
        order = request.match_info["order"]
        if order in self.shipped:
            return page("<p>Paid. Your coffee is on its way.</p>")
        latest = (await self.call("GET", "/v1/payments", params={"order": order, "limit": 1}))["data"]
        said = ""
        if latest and latest[0]["failure"]:
            said = f"<p>{escape(latest[0]['failure']['message'])}</p>"
        elif latest and latest[0]["status"] in ("processing", "completed"):
            said = '<p>Waiting for your payment.</p><meta http-equiv="refresh" content="2">'
        buttons = " ".join(f'<button name="method" value="{name}">{name}</button>' for name in METHODS)
        # One key for each showing of the form, so a double click is one payment.
        return page(f"""{said}<form method="post"><input type="hidden" name="key" value="{secrets.token_hex(16)}">
            <input name="phone" value="0700000001"> <input name="email" value="payer@example.com">
            <p>Pay KES 1,000 by {buttons}</p></form>""")

    async def buy(self, request):
        form, order = await request.post(), request.match_info["order"]
        payment = await self.call(
            "POST",
            "/v1/payments",
            headers={"Idempotency-Key": form["key"]},
            json={
                **PRICE,
                "connection": METHODS[form["method"]],
                "order": order,
                "replace": True,  # The buyer may change their mind about how to pay.
                "phone": form["phone"],
                "email": form["email"],
                "return_url": self.url + request.raw_path.partition("?")[0],
            },
        )
        raise web.HTTPSeeOther(payment["checkout_url"] or request.path)

    async def webhook(self, request):
        body = await request.read()
        if not is_authentic(self.secret, request.headers, body):
            raise web.HTTPUnauthorized
        event = json.loads(body)
        order = event["data"]
        is_ours = event["type"] == "order.paid" and not event.get("test") and PRICE.items() <= order.items()
        if is_ours and order["reference"] not in self.shipped:  # An event can come twice.
            self.shipped.add(order["reference"])
            print(f"Verified order.paid: shipping {order['reference']}", flush=True)
        return web.Response()


async def main():
    listener = socket.create_server(("127.0.0.1", 0))
    url = f"http://127.0.0.1:{listener.getsockname()[1]}"
    headers = {"Authorization": f"Bearer {os.environ['RISITI_API_KEY']}"}
    async with ClientSession(os.environ["RISITI_URL"], headers=headers) as risiti:
        shop, app = Shop(url, risiti), web.Application()
        endpoint = await shop.call("POST", "/v1/endpoints", json={"url": f"{url}/webhook", "types": ["order.paid"]})
        shop.secret = endpoint["secret"]
        app.router.add_get("/", shop.front)
        app.router.add_get("/orders/{order}", shop.order)
        app.router.add_post("/orders/{order}", shop.buy)
        app.router.add_post("/webhook", shop.webhook)
        runner = web.AppRunner(app)
        await runner.setup()
        await web.SockSite(runner, listener).start()
        print(f"export ENDPOINT={endpoint['id']}\nThe shop is open at {url}", flush=True)
        await asyncio.Event().wait()


if __name__ == "__main__":
    with suppress(KeyboardInterrupt):
        asyncio.run(main())
