import asyncio
import ssl
from datetime import UTC, datetime, timedelta
from email import message_from_bytes, policy

import pytest
from aiosmtpd.smtp import SMTP, AuthResult
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

PASSWORD = "the-mail-password"


class Mailbox:
    """A real SMTP server's handler, which keeps what it is given."""

    def __init__(self):
        self.envelopes, self.refusal, self.hangs_up = [], None, False

    @property
    def mails(self):
        return [message_from_bytes(each.content, policy=policy.default) for each in self.envelopes]

    async def handle_RCPT(self, server, session, envelope, address, options):
        if not self.refusal:
            envelope.rcpt_tos.append(address)
        return self.refusal or "250 OK"

    async def handle_DATA(self, server, session, envelope):
        self.envelopes.append(envelope)
        if self.hangs_up:
            server.transport.abort()
        return "250 Queued"


@pytest.fixture(scope="session")
def localhost_tls(tmp_path_factory):
    """A server's context, and its certificate, which names only `localhost`."""
    key, now = ec.generate_private_key(ec.SECP256R1()), datetime.now(UTC)
    name = x509.Name.from_rfc4514_string("CN=localhost")
    certificate = (
        x509.CertificateBuilder(name, name, key.public_key(), 1, now - timedelta(days=1), now + timedelta(days=1))
        .add_extension(x509.SubjectAlternativeName([x509.DNSName("localhost")]), critical=False)
        .sign(key, hashes.SHA256())
        .public_bytes(serialization.Encoding.PEM)
    )
    file = tmp_path_factory.mktemp("tls") / "localhost.pem"
    pem = key.private_bytes(serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
    file.write_bytes(certificate + pem)
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(file)
    return context, certificate.decode()


@pytest.fixture
async def mail_server(localhost_tls):
    context, certificate = localhost_tls
    servers = []

    def check_login(server, session, envelope, mechanism, login):
        return AuthResult(success=login.password == PASSWORD.encode(), handled=False)

    async def start(security="starttls"):
        mailbox = Mailbox()
        options = {
            "starttls": {"tls_context": context, "require_starttls": True, "auth_required": True},
            "tls": {"auth_require_tls": False},
            "none": {},
        }[security]
        server = await asyncio.get_running_loop().create_server(
            lambda: SMTP(mailbox, hostname="localhost", authenticator=check_login, **options),
            "127.0.0.1",
            0,
            ssl=context if security == "tls" else None,
        )
        servers.append(server)
        port = server.sockets[0].getsockname()[1]
        mailbox.credentials = {"host": "localhost", "port": port, "security": security, "sender": "billing@example.com"}
        if security != "none":
            mailbox.credentials |= {"certificate": certificate, "username": "billing", "password": PASSWORD}
        return mailbox

    yield start
    for server in servers:
        server.close()


@pytest.fixture
async def mailbox(merchant, mail_server):
    """The merchant has an email channel to this server."""
    mailbox = await mail_server()
    mailbox.id = (await merchant.post("/v1/channels", {"gateway": "smtp", "credentials": mailbox.credentials}))["id"]
    return mailbox


@pytest.fixture
def open_channel(world, merchant):
    async def open_channel(name, **more):
        gateway = world.sandbox.sms[name]
        gateway.id = (await merchant.post("/v1/channels", gateway.channel() | more))["id"]
        return gateway

    return open_channel


@pytest.fixture
async def sms(open_channel):
    """The merchant has an SMS channel to this gateway."""
    return await open_channel("africastalking")


@pytest.fixture
async def customer(merchant):
    return await merchant.customer("AB102", phone="0711000102", email="customer@example.com")
