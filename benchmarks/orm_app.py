"""The usual way to book a webhook: FastAPI and the SQLAlchemy ORM, writing Risiti's rows in Risiti's tables."""

import os
from contextlib import asynccontextmanager
from datetime import UTC, datetime
from decimal import Decimal

import asyncpg
import uvicorn
from fastapi import FastAPI, Request
from sqlalchemy import MetaData, select
from sqlalchemy.ext.asyncio import async_sessionmaker, create_async_engine
from sqlalchemy.orm import registry

from risiti.api.server import bind, local_url
from risiti.common.ids import new_id

TABLES = ("customers", "listeners", "receipts", "receipt_keys", "entries", "notices", "events", "jobs")
Customer, Listener, Receipt, Key, Entry, Notice, Event, Job = MODELS = [type(name, (), {}) for name in TABLES]

engine = create_async_engine(
    "postgresql+asyncpg://", async_creator=lambda: asyncpg.connect(os.environ["RISITI_DATABASE_URL"]), pool_size=16
)
Session = async_sessionmaker(engine, expire_on_commit=False)
listener = bind("127.0.0.1", 0)


@asynccontextmanager
async def lifespan(_):
    schema, mapped = MetaData(), registry()
    async with engine.connect() as connection:
        await connection.run_sync(schema.reflect, only=TABLES)
    for model in MODELS:
        mapped.map_imperatively(model, schema.tables[model.__name__])
    print(local_url(listener), flush=True)
    yield


app = FastAPI(lifespan=lifespan)


@app.post("/{tenant}/{connection}/{endpoint}")
async def confirm(tenant: str, connection: str, endpoint: str, request: Request):
    body, now = await request.json(), datetime.now(UTC)
    code, minor = body["TransID"], int(Decimal(body["TransAmount"]) * 100)
    async with Session.begin() as session:
        if await session.get(Key, (tenant, f"mpesa:{code}", "in")) is None:
            customer = await session.scalar(
                select(Customer).filter_by(tenant_id=tenant, account_key=body["BillRefNumber"])
            )
            own, receipt, event = {"tenant_id": tenant, "created_at": now}, new_id("rct"), new_id("evt")
            money = {"amount_minor": minor, "currency": "KES"}
            shown = {
                "id": receipt,
                "connection_id": connection,
                "leg": "in",
                "direction": "in",
                "number": code,
                **money,
                "network": "mpesa",
                "network_code": code,
                "shortcode": body["BusinessShortCode"],
                "fee_minor": 0,
                "surcharge_minor": 0,
                "account_reference": body["BillRefNumber"],
                "payer_name": body["FirstName"],
                "payer_phone": body["MSISDN"],
                "route": "webhook",
                "customer_id": customer.id,
                "version": 1,
            }
            session.add(Receipt(**own, **shown, occurred_at=now, occurred_until=now))
            await session.flush()
            sides = {"debit": f"provider:{connection}", "credit": f"customer:{customer.id}"}
            acknowledgement = {
                "connection_id": connection,
                "route": "webhook",
                "kind": "c2b_confirmation",
                "outcome": "booked",
            }
            acknowledgement |= {"body": await request.body(), "news": True, "actor": "mpesa", "receipt_id": receipt}
            work = {"kind": "webhook.deliver", "lane": endpoint, "subject_id": event, "payload": {}, "run_at": now}
            session.add_all(
                [
                    Key(tenant_id=tenant, leg="in", key=f"mpesa:{code}", receipt_id=receipt, is_code=True),
                    Entry(**own, id=new_id("ent"), **sides, **money, memo="credit", receipt_id=receipt),
                    Notice(**own, id=new_id("ntc"), **acknowledgement),
                    Event(**own, id=event, type="receipt.recorded", subject_id=receipt, data=shown),
                    Job(**own, id=new_id("job"), **work),
                ]
            )
    return {"ResultCode": 0, "ResultDesc": "Success"}


if __name__ == "__main__":
    uvicorn.run(app, fd=listener.fileno(), access_log=False, log_level="warning")
