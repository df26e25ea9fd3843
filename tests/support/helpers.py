import asyncio
import inspect
import os
import shutil
import time
from pathlib import Path

import pytest

from risiti.features.reports import dating
from risiti.tenants import tenants

ROOT = Path(__file__).parents[2]
SHARED = ROOT.parent / "shared" / "providers"


async def eventually(check, seconds=30):
    """Waits for `check` to give something true, and returns that."""
    deadline = time.monotonic() + seconds
    while True:
        result = check()
        if inspect.isawaitable(result):
            result = await result
        if result:
            return result
        assert time.monotonic() < deadline, f"still {result!r} after {seconds} s"
        await asyncio.sleep(0.02)


async def every_row(merchant):
    db = merchant.world.db
    await dating.catch_up(db, await tenants.get(db, merchant.tenant.id))  # Or reading a report would change rows.
    tables = await db.fetch(
        "SELECT table_name FROM information_schema.columns WHERE column_name = 'tenant_id' AND table_schema = 'public'"
    )
    rows = " UNION ALL ".join(
        f"SELECT '{name} ' || it::text FROM {name} AS it WHERE tenant_id = $1" for (name,) in tables
    )
    return {row for (row,) in await db.fetch(rows, merchant.tenant.id)}


def missing(what, package):
    (pytest.fail if os.environ.get("CI") else pytest.skip)(f"{what} is missing: sudo apt-get install {package}")


def program(name, package):
    return shutil.which(name, path=os.environ["PATH"] + ":/usr/sbin") or missing(name, package)


def sample(path):
    """A provider's sample body, for conformance tests. The samples are not part of the repository."""
    if not (SHARED / "samples").is_dir():
        pytest.skip("the providers' samples are not beside this checkout")
    return (SHARED / "samples" / path).read_bytes()
