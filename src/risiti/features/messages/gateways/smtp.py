"""Email over SMTP."""

import asyncio
import re
import socket
import ssl
from contextlib import closing, suppress
from email.headerregistry import Address
from email.message import EmailMessage
from email.policy import SMTP as WIRE
from typing import Annotated, ClassVar, Literal, Self

import aiosmtplib
from pydantic import AfterValidator, Field, model_validator

from risiti.common.fields import Name
from risiti.features.messages.gateways.gateway import (
    FailureClass,
    Gateway,
    Host,
    Letter,
    Medium,
    Outcome,
    Reach,
    Secret,
)
from risiti.infra.net import guard
from risiti.infra.net.troubles import why

# Narrower than RFC 5322, so that an address means the same in a header and in a command.
_PLAIN_ADDRESS = re.compile(r"[\w!#$%&'*+/=^`{|}~-]+(\.[\w!#$%&'*+/=^`{|}~-]+)*@[\w-]+(\.[\w-]+)+", re.ASCII)
_PORTS = {"starttls": 587, "tls": 465, "none": 25}
_QUIT_SECONDS = 2


def _plain(address: str) -> str:
    if not _PLAIN_ADDRESS.fullmatch(address):
        raise ValueError("is not a plain email address such as billing@example.com")
    return address


def _certificate(pem: str) -> str:
    try:
        ssl.create_default_context(cadata=pem)
    except (ssl.SSLError, TypeError):
        raise ValueError("is not a certificate in PEM") from None
    return pem


class Smtp(Gateway):
    medium: ClassVar[Medium] = "email"

    host: Host
    port: Annotated[int, Field(ge=1, le=65535)] | None = None
    security: Literal["starttls", "tls", "none"] = "starttls"
    certificate: Annotated[str, Field(min_length=1, max_length=20_000), AfterValidator(_certificate)] | None = None
    username: Name | None = None
    password: Secret | None = None
    sender: Annotated[str, Field(max_length=254), AfterValidator(_plain)]
    sender_name: Name | None = None

    @model_validator(mode="after")
    def _login_is_whole_and_private(self) -> Self:
        if (self.username is None) != (self.password is None):
            raise ValueError("needs both username and password, or neither")
        if self.password and self.security == "none":
            raise ValueError("a password is sent only over TLS: set security to starttls or tls")
        return self

    async def _send(self, letter: Letter, reach: Reach) -> Outcome:
        if not _PLAIN_ADDRESS.fullmatch(letter.to):
            return Outcome("recipient", "not a plain email address")
        mail = self._compose(letter)
        client = aiosmtplib.SMTP(timeout=reach.timeout_seconds, local_hostname=self.sender.partition("@")[2])
        # What a refusal, and what a broken connection, would mean at the step under way.
        refused: FailureClass = "config"
        broken: FailureClass = "outage"
        try:
            async with asyncio.timeout(reach.timeout_seconds):
                await self._open(client, reach)
                await client.mail(self.sender)
                refused = "recipient"
                await client.rcpt(letter.to)
                refused, broken = "config", "unknown"
                reply = await client.data(mail)
            with suppress(aiosmtplib.SMTPException, OSError):
                await client.quit(timeout=_QUIT_SECONDS)
            return Outcome("sent", reply.message)
        except aiosmtplib.SMTPResponseException as error:
            if error.code < 400:  # No reply code at all.
                return Outcome(broken, error.message)
            # "Relaying denied" comes at RCPT too, and is the fault of our login.
            ours = error.code == 530 or error.message.startswith("5.7.")
            kind = "outage" if error.code < 500 else "config" if ours else refused
            return Outcome(kind, f"{error.code} {error.message}")
        except (OSError, aiosmtplib.SMTPException) as error:
            lasting = not isinstance(error, OSError) or isinstance(
                error.__cause__ or error, ssl.SSLError | guard.Blocked
            )
            return Outcome("config" if lasting and broken == "outage" else broken, why(error.__cause__ or error))
        finally:
            client.close()

    async def _open(self, client: aiosmtplib.SMTP, reach: Reach) -> None:
        """Connects to the address that the guard checked, and verifies TLS against the name."""
        trust = await asyncio.to_thread(ssl.create_default_context, cadata=self.certificate)
        address = await guard.resolve(self.host, reach.allowed)
        with closing(socket.socket(socket.AF_INET6 if ":" in address else socket.AF_INET)) as line:
            line.setblocking(False)
            await asyncio.get_running_loop().sock_connect(line, (address, self.port or _PORTS[self.security]))
            await client.connect(
                sock=line.dup(),  # The client closes its own.
                hostname=self.host,
                use_tls=self.security == "tls",
                start_tls=self.security == "starttls",
                tls_context=trust,
            )
        if self.username:
            await client.login(self.username, self.secrets["password"])

    def _compose(self, letter: Letter) -> bytes:
        mail = EmailMessage(WIRE.clone(cte_type="7bit"))
        mail["From"] = Address(_header(self.sender_name or ""), addr_spec=self.sender)
        mail["To"] = letter.to
        mail["Subject"] = _header(letter.subject)
        mail["Date"] = letter.created_at
        mail["Message-ID"] = f"<{letter.id}@{self.sender.partition('@')[2]}>"  # The same on every try.
        mail["Auto-Submitted"] = "auto-generated"
        mail.set_content(letter.text)
        return mail.as_bytes()


def _header(text: str) -> str:
    """One line. The library would decode `=?...?=`, which can hide a line break."""
    return " ".join(text.split()).replace("=?", "= ?")
