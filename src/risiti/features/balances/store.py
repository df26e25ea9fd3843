"""The kept sums and readings. Write them only under `lock_of` their connection."""

from collections import Counter
from dataclasses import asdict

from risiti.books.rules.load_plan import LoadPlan
from risiti.features.balances.comparing import Near, Reading
from risiti.features.balances.counting import Counts
from risiti.infra.db import Sql, columns


def lock_of(connection_id: str) -> LoadPlan:
    return LoadPlan(locks={f"{connection_id}:balance"})


async def read(db: Sql, tenant_id: str, connection_id: str) -> Counts:
    key = tenant_id, connection_id
    watch = await db.fetchrow(
        "SELECT counted_to, counted FROM balance_watches WHERE (tenant_id, connection_id) = ($1, $2)", *key
    )
    rows = await db.fetch(
        f"""SELECT {columns(Reading)} FROM balance_readings
            WHERE (tenant_id, connection_id) = ($1, $2) ORDER BY currency, role""",
        *key,
    )
    readings = [Reading(**{**row, "near": [Near(*each) for each in row["near"]]}) for row in rows]
    counted_to, counted = (watch["counted_to"], watch["counted"]) if watch else (None, {})
    return Counts(*key, counted_to, Counter(counted), readings)


async def write(tx: Sql, counts: Counts) -> None:
    key = counts.tenant_id, counts.connection_id
    await tx.execute(
        """INSERT INTO balance_watches (tenant_id, connection_id, counted_to, counted) VALUES ($1, $2, $3, $4)
           ON CONFLICT (tenant_id, connection_id) DO UPDATE SET counted_to = $3, counted = $4""",
        *(*key, counts.counted_to, dict(counts.moved_minor)),
    )
    await tx.execute("DELETE FROM balance_readings WHERE (tenant_id, connection_id) = ($1, $2)", *key)
    await tx.execute(
        "INSERT INTO balance_readings SELECT * FROM json_populate_recordset(NULL::balance_readings, $1)",
        [asdict(reading) for reading in counts.readings],
    )
