"""All that `risiti dev` runs."""

import socket
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from functools import partial
from pathlib import Path

from risiti.errors import SetupError
from risiti.infra.db import embedded, programs
from risiti.testing.demo.installation import open_installation
from risiti.testing.dev import routes
from risiti.testing.dev.tenants import DevTenant, Tenants


@asynccontextmanager
async def open_dev(data_dir: Path, listener: socket.socket) -> AsyncIterator[DevTenant]:
    """Gives the tenant that it starts with. The controls are on the same port as that tenant's API."""
    try:
        programs.find()
    except SetupError:  # That message offers RISITI_DATABASE_URL, which is not read here.
        raise SetupError(
            f"`risiti dev` runs a scratch PostgreSQL, and found none that is {programs.OLDEST} or newer. "
            f"Install it with:\n\n    {programs.install_line()}"
        ) from None
    with embedded.running(data_dir) as cluster_url:
        async with (
            Tenants.open(cluster_url, data_dir) as tenants,
            open_installation(
                "Development", data_dir, listener, with_network=True, wrap=partial(routes.mount, tenants)
            ) as installation,
        ):
            first = await DevTenant.connected(installation)
            tenants.add(first)
            yield first
