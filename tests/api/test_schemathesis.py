"""Requests generated from our own OpenAPI document get no 5xx."""

import asyncio
import os
import sys
from pathlib import Path

import pytest

from risiti.api.app import create_api
from risiti.errors import Invalid
from risiti.infra.net import guard
from tests.support.money_out import paid_in

# A longer hunt: SCHEMATHESIS_EXAMPLES=100 make test ARGS="-k schemathesis --timeout 0"
EXAMPLES = os.environ.get("SCHEMATHESIS_EXAMPLES", "4")


@pytest.mark.settings(worker=False)
@pytest.mark.timeout(600)
async def test_no_request_causes_a_server_error(world, merchant, mpesa, tmp_path, monkeypatch):
    await merchant.customer("AB102")
    await paid_in(mpesa, order="A-1", customer="AB102")
    await mpesa.confirm("UAA1000001", 300, "NOBODY")

    async def nowhere(host, allowed):
        raise Invalid("host", "is made up, and is neither looked up nor called.")

    monkeypatch.setattr(guard, "resolve", nowhere)
    # Left out: what would end the key in use, and what would call a provider for a generated connection.
    skipped = "^/v1/keys/.*/(revoke|rotate)$|^/v1/(connections|channels)/.*/"
    run = await asyncio.create_subprocess_exec(
        *(Path(sys.executable).with_name("schemathesis"), "run", f"{world.url}/openapi.json", "--seed", "1"),
        *("--checks", "not_a_server_error", "--phases", "fuzzing", "--max-examples", EXAMPLES, "--no-color"),
        *("--exclude-path-regex", skipped, "--suppress-health-check", "all", "--generation-database", "none"),
        *("-H", f"Authorization: Bearer {merchant.api_key}"),
        cwd=tmp_path,
        stdout=asyncio.subprocess.PIPE,
    )
    said = (await run.communicate())[0].decode()

    assert run.returncode == 0, said
    assert int(said.partition("Tested: ")[2].split()[0]) > len(create_api().openapi()["paths"])
