"""A connection to a tenant's own PostgreSQL, which gets none of this machine's passwords or certificates."""

import asyncio
import ssl
from collections.abc import AsyncIterator, Iterator, Sequence
from contextlib import asynccontextmanager, contextmanager
from typing import Annotated, Any, Literal

import asyncpg
from pydantic import Field

from risiti.common.fields import Form, line
from risiti.features.access.forms import Host, Port, Secret
from risiti.features.access.health import Unreachable
from risiti.infra.db import Sql
from risiti.infra.net import guard
from risiti.infra.net.troubles import why
from risiti.infra.settings import IpRange

_SECONDS = 10  # To connect, and for each statement.
_FAULTS = (OSError, UnicodeError, asyncpg.PostgresError, asyncpg.InterfaceError, asyncpg.InternalClientError)

Identifier = Annotated[str, line(63)]
Tls = Annotated[
    Literal["verify", "require", "off"],
    Field(description="`require` takes any certificate. `off` is for a tunnel or the same machine."),
]


class Server(Form):
    host: Host
    port: Port = 5432
    database: Identifier
    user: Identifier
    password: Secret = Field(repr=False)
    tls: Tls = "verify"


class _ForHost(ssl.SSLContext):
    """We connect to the address that the guard checked, and the certificate must bear the name."""

    host: str

    def wrap_bio(self, *args: Any, **options: Any) -> ssl.SSLObject:
        options["server_hostname"] = self.host
        return super().wrap_bio(*args, **options)


def _tls(server: Server) -> ssl.SSLContext | Literal[False]:
    """A context of our own, since for a mode such as "require" the driver offers this machine's client certificate."""
    if server.tls == "off":
        return False
    context = _ForHost(ssl.PROTOCOL_TLS_CLIENT)
    context.host = server.host
    if server.tls == "verify":
        context.load_default_certs()
    else:
        context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
    return context


@contextmanager
def _as_unreachable(server: Server) -> Iterator[None]:
    try:
        yield
    except _FAULTS as error:
        raise Unreachable(f"The RADIUS database at {server.host}:{server.port} {_trouble(error)}") from None


class _Connection:
    """Faults are caught statement by statement, so that one in Risiti's own database is not blamed on this one."""

    def __init__(self, server: Server, driver: Any) -> None:
        self._server, self._driver = server, driver

    def __getattr__(self, method: str) -> Any:
        async def run(*args: Any) -> Any:
            with _as_unreachable(self._server):
                return await getattr(self._driver, method)(*args)

        return run


@asynccontextmanager
async def connect(server: Server, allowed: Sequence[IpRange]) -> AsyncIterator[Sql]:
    with _as_unreachable(server):
        # Whatever is left out here, the driver takes from PG* variables and ~/.pgpass.
        driver = await asyncpg.connect(
            host=await guard.resolve(server.host, allowed),
            port=server.port,
            database=server.database,
            user=server.user,
            password=server.password,
            ssl=await asyncio.to_thread(_tls, server),
            direct_tls=False,
            target_session_attrs="any",
            krbsrvname="postgres",
            gsslib="gssapi",
            timeout=_SECONDS,
            command_timeout=_SECONDS,
            server_settings={"application_name": "risiti"},
        )
    try:
        yield _Connection(server, driver)
    finally:
        driver.terminate()


def _trouble(error: Exception) -> str:
    if isinstance(error, TimeoutError):
        return "does not answer."
    if isinstance(error, ssl.SSLCertVerificationError):
        return f"has a certificate that cannot be verified ({error.verify_message}). `tls: require` takes any."
    if "rejected SSL upgrade" in str(error):
        return "does not offer TLS. Turn it on there or, inside a tunnel, set `tls` to `off`."
    if isinstance(error, asyncpg.UndefinedTableError | asyncpg.UndefinedColumnError):
        return f"lacks FreeRADIUS's schema: {error}."
    return f"cannot be used: {why(error)}"


async def identity(db: Sql) -> str:
    """A name for the database that is the same at each of its addresses, and on its standbys."""
    return str(await db.fetchval("SELECT system_identifier || '/' || current_database() FROM pg_control_system()"))
