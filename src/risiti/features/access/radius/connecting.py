"""A connection to a tenant's own PostgreSQL or MySQL. It gets none of this machine's passwords, certificates or files.

Statements for both kinds name their values as `$1`, and a list as `= ANY ($1)`.
"""

import asyncio
import re
import ssl
from collections.abc import AsyncIterator, Iterator, Sequence
from contextlib import asynccontextmanager, contextmanager, suppress
from typing import Annotated, Any, Literal, Self

import asyncpg
from asyncmy.errors import MySQLError
from pydantic import Field, model_validator

from risiti.common.fields import Form, line
from risiti.features.access.forms import Host, Port, Secret
from risiti.features.access.health import Unreachable
from risiti.features.access.radius import mysql
from risiti.infra.db import Row
from risiti.infra.net import guard
from risiti.infra.net.troubles import why
from risiti.infra.settings import IpRange

_SECONDS = 10  # To connect, and for each statement.
_RADIUS = "RADIUS database"
_PORTS = {"postgresql": 5432, "mysql": 3306}
_FAULTS = {
    "postgresql": (OSError, UnicodeError, asyncpg.PostgresError, asyncpg.InterfaceError, asyncpg.InternalClientError),
    "mysql": (Exception,),  # Its driver raises whatever its parser runs into, when something else answers at the port.
}
_MYSQL_NO_RIGHT = (1142, 1143)
_MYSQL_NO_SCHEMA = (1054, 1146)
_MYSQL_QUOTES_VALUES = (1062, 1064, 1292, 1366)

Kind = Annotated[Literal["postgresql", "mysql"], Field(description="`mysql` is for MariaDB too.")]
Identifier = Annotated[str, line(63)]
Tls = Annotated[
    Literal["verify", "require", "off"],
    Field(description="`require` takes any certificate. `off` is for a tunnel or the same machine."),
]


class Server(Form):
    kind: Kind = "postgresql"
    host: Host
    port: Port | None = Field(None, description="By default 5432, or 3306 for MySQL.")
    database: Identifier
    user: Identifier
    password: Secret = Field(repr=False)
    tls: Tls = "verify"

    @model_validator(mode="after")
    def _usual_port(self) -> Self:
        self.port = self.port or _PORTS[self.kind]
        return self


class NotGranted(Unreachable):
    """The database answers, but our user lacks a right."""


class NoSuchTable(Unreachable):
    """The database answers, but lacks a table or a column."""


class _ForHost(ssl.SSLContext):
    """We connect to the address that the guard checked, and the certificate must bear the name."""

    host: str

    def wrap_bio(self, *args: Any, **options: Any) -> ssl.SSLObject:
        options["server_hostname"] = self.host
        return super().wrap_bio(*args, **options)


def _tls(server: Server) -> ssl.SSLContext | None:
    """A context of our own, since for a mode such as "require" the driver offers this machine's client certificate."""
    if server.tls == "off":
        return None
    context = _ForHost(ssl.PROTOCOL_TLS_CLIENT)
    context.host = server.host
    if server.tls == "verify":
        context.load_default_certs()
    else:
        context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
    return context


@contextmanager
def _as_unreachable(server: Server, title: str) -> Iterator[None]:
    try:
        yield
    except _FAULTS[server.kind] as error:
        code, where = _mysql_code(error), f"The {title} at {server.host}:{server.port}"
        if code in _MYSQL_NO_SCHEMA or isinstance(error, asyncpg.UndefinedTableError | asyncpg.UndefinedColumnError):
            schema = "FreeRADIUS's schema" if title == _RADIUS else "a table or a column"
            raise NoSuchTable(f"{where} lacks {schema}: {error.args[-1]}.") from None
        lacks_right = code in _MYSQL_NO_RIGHT or isinstance(error, asyncpg.InsufficientPrivilegeError)
        raise (NotGranted if lacks_right else Unreachable)(f"{where} {_trouble(error)}") from None


def _mysql_code(error: BaseException) -> object:
    return error.args[0] if isinstance(error, MySQLError) and error.args else None


class Connection:
    """Faults are caught statement by statement, so that one in Risiti's own database is not blamed on this one."""

    def __init__(self, server: Server, title: str, driver: Any) -> None:
        self.kind, self._server, self._title, self._driver = server.kind, server, title, driver

    async def execute(self, query: str, /, *args: Any) -> str:
        with _as_unreachable(self._server, self._title):
            return str(await self._driver.execute(query, *args))

    async def fetch(self, query: str, /, *args: Any) -> Sequence[Row]:
        with _as_unreachable(self._server, self._title):
            return list(await self._driver.fetch(query, *args))

    async def fetchrow(self, query: str, /, *args: Any) -> Row | None:
        return next(iter(await self.fetch(query, *args)), None)

    async def fetchval(self, query: str, /, *args: Any) -> Any:
        with _as_unreachable(self._server, self._title):
            return await self._driver.fetchval(query, *args)


@asynccontextmanager
async def connect(server: Server, allowed: Sequence[IpRange], title: str = _RADIUS) -> AsyncIterator[Connection]:
    """Every fault is an `Unreachable`, which calls the database by `title`."""
    with _as_unreachable(server, title):
        address, tls = await guard.resolve(server.host, allowed), await asyncio.to_thread(_tls, server)
        driver = await (_open_mysql if server.kind == "mysql" else _open_postgresql)(server, address, tls)
    try:
        yield Connection(server, title, driver)
    finally:
        if server.kind == "mysql":
            with suppress(OSError, MySQLError):
                await driver.close()
        else:
            driver.terminate()


async def _open_mysql(server: Server, address: str, tls: ssl.SSLContext | None) -> Any:
    port = server.port or _PORTS["mysql"]
    return await mysql.Driver.connect(address, port, server.database, server.user, server.password, tls, _SECONDS)


async def _open_postgresql(server: Server, address: str, tls: ssl.SSLContext | None) -> Any:
    # Whatever is left out here, the driver takes from PG* variables and ~/.pgpass.
    return await asyncpg.connect(
        host=address,
        port=server.port,
        database=server.database,
        user=server.user,
        password=server.password,
        ssl=tls or False,
        direct_tls=False,
        target_session_attrs="any",
        krbsrvname="postgres",
        gsslib="gssapi",
        timeout=_SECONDS,
        command_timeout=_SECONDS,
        server_settings={"application_name": "risiti"},
    )


def _trouble(error: BaseException) -> str:
    if isinstance(error, MySQLError) and isinstance(error.__cause__, OSError):
        error = error.__cause__
    if isinstance(error, TimeoutError):
        return "does not answer."
    if isinstance(error, ssl.SSLCertVerificationError):
        return f"has a certificate that cannot be verified ({error.verify_message}). `tls: require` takes any."
    # A MySQL server without TLS answers the handshake with an error in plain text.
    if "rejected SSL upgrade" in str(error) or "WRONG_VERSION_NUMBER" in str(error):
        return "does not offer TLS. Turn it on there or, inside a tunnel, set `tls` to `off`."
    # These would quote the row that was refused, which may be a subscriber's password.
    if isinstance(error, asyncpg.IntegrityConstraintViolationError):
        return f"cannot be used: {error.args[0]}."
    if _mysql_code(error) in _MYSQL_QUOTES_VALUES:
        return "cannot be used: " + re.sub("(?s)'.*", "…", str(error.args[-1]))
    return f"cannot be used: {error.args[-1] if isinstance(error, MySQLError) and error.args else why(error)}"
