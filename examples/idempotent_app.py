"""A FastAPI app that sells a ticket once, however often the request is sent.

STORE_URL=redis://127.0.0.1:6379/0 uvicorn --app-dir examples idempotent_app:app
curl -i -X POST localhost:8000/tickets -H 'Authorization: Bearer token-1' -H 'Idempotency-Key: order-42'

STORE_URL can also be a postgresql:// URL.
"""

import os
from uuid import uuid4

from fastapi import FastAPI

from risiti.idempotency import IdempotencyMiddleware, PostgresStore, RedisStore

ACCOUNTS = {"Bearer token-1": "account-1", "Bearer token-2": "account-2"}

url = os.environ["STORE_URL"]
app = FastAPI()
app.add_middleware(
    IdempotencyMiddleware,
    store=RedisStore(url) if url.startswith("redis") else PostgresStore(url),
    caller=lambda request: ACCOUNTS.get(request.headers.get("Authorization")),
    required=lambda request: request.url.path == "/tickets",
)


@app.post("/tickets", status_code=201)
async def sell_ticket(seats: int = 1):
    return {"ticket": uuid4(), "seats": seats}
