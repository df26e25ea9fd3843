"""Whether a connection's callbacks would reach a server of this installation, found by sending it one of our own."""

from contextlib import suppress

from risiti.engine import Engine
from risiti.infra.net.http import NoAnswer, NotSent
from risiti.rails.wire import Field
from risiti.tenants.connection import Connection

PROBE = "risiti-probe"
"""The topic of that callback. It is answered, and nothing is stored."""


class NotReached(Exception):
    pass


def answer(engine: Engine) -> dict[str, str]:
    return {"public_url": engine.settings.public_url}


async def servers_public_url(connection: Connection) -> str:
    """As the server that answers at ours has it. Only one that has the connection's secret answers."""
    try:
        url = connection.urls.callback(PROBE, "probe")
        reply = await connection.rail.context.http.request("POST", url, keep_bytes=4096)
    except (NotSent, NoAnswer) as error:
        raise NotReached(str(error)) from None
    with suppress(ValueError):
        if reply.ok and (public_url := Field.parse(reply.body)["public_url"].text()):
            return public_url
    raise NotReached(f"something else answered, with HTTP {reply.status}")
