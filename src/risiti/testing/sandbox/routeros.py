"""A MikroTik router with PPP secrets, profiles and sessions, which serves RouterOS's binary API on loopback TLS."""

import asyncio
import itertools
import re
import secrets
import ssl
import tempfile
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager, suppress
from datetime import datetime, timedelta
from ipaddress import IPv4Address
from typing import Any

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

Item = dict[str, str]

_DEFAULTS = {
    "/ppp/secret": {"service": "any", "password": "", "profile": "default", "disabled": "false"},
    "/ip/firewall/filter": {"disabled": "false"},
}
_SETTABLE = {
    "/ppp/secret": {"name", "password", "profile", "service", "disabled", "comment", "remote-address", "caller-id"},
    "/ppp/profile": {"name", "rate-limit", "address-list", "local-address", "remote-address", "comment"},
    "/ip/firewall/filter": {"chain", "action", "src-address-list", "disabled"},
}
_BOOLEANS = {"yes": "true", "true": "true", "no": "false", "false": "false"}


class _Refused(Exception):
    pass


class RouterOs:
    def __init__(self, version: str) -> None:
        self.version = version
        self.user, self.password, self.may_write = "risiti", secrets.token_hex(12), True
        self.port, self.fingerprint = 0, ""
        self.tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        self.menus: dict[str, list[Item]] = {menu: [] for menu in (*_SETTABLE, "/ppp/active")}
        self.menus["/system/resource"] = [{"version": f"{version} (stable)"}]
        self.heard: list[list[str]] = []
        """Every sentence that has arrived."""
        self.down = False
        """Hangs up on every caller."""
        self.before_command: Callable[[list[str]], Awaitable[None]] | None = None
        """Lets a test hold a command up, or act while it is on its way."""
        self.callers: set[asyncio.StreamWriter] = set()
        self._ids = itertools.count(1)
        self.add("/ppp/profile", {"name": "default", "local-address": "100.64.0.1", "remote-address": "pppoe"})
        self.new_certificate()

    @property
    def form(self) -> dict[str, Any]:
        """What `POST /v1/mikrotik_routers` needs to know."""
        where = {"address": "127.0.0.1", "port": self.port, "fingerprint": self.fingerprint}
        return where | {"user": self.user, "password": self.password}

    @property
    def sessions(self) -> list[Item]:
        return self.menus["/ppp/active"]

    def new_certificate(self) -> None:
        key, name = ec.generate_private_key(ec.SECP256R1()), x509.Name.from_rfc4514_string("CN=router")
        start = datetime(2020, 1, 1)  # noqa: DTZ001
        certificate = x509.CertificateBuilder(
            name, name, key.public_key(), x509.random_serial_number(), start, start + timedelta(days=36_500)
        ).sign(key, hashes.SHA256())
        pem, plain = serialization.Encoding.PEM, serialization.NoEncryption()
        with tempfile.NamedTemporaryFile() as file:
            file.write(key.private_bytes(pem, serialization.PrivateFormat.PKCS8, plain) + certificate.public_bytes(pem))
            file.flush()
            self.tls.load_cert_chain(file.name)
        self.fingerprint = certificate.fingerprint(hashes.SHA256()).hex()

    def named(self, menu: str, name: str) -> Item | None:
        return next((item for item in self.menus[menu] if item.get("name") == name), None)

    def add(self, menu: str, values: Item) -> Item:
        item = {".id": f"*{next(self._ids):X}"} | _DEFAULTS.get(menu, {})
        if "copy-from" in values:
            item = self._item(menu, values.pop("copy-from")) | item
        if "name" in values and self.named(menu, values["name"]):
            raise _Refused(f"failure: {menu.rpartition('/')[2]} with the same name already exists")
        self._set(menu, item, values)
        self.menus[menu].append(item)
        return item

    def load(self, export: str) -> None:
        """Takes the profiles and secrets of a `/ppp export`, without settings that it lacks. Raises ValueError."""
        menu = ""
        for line in re.sub(r"\\\r?\n\s*", "", export).splitlines():
            if line.startswith("/"):
                menu = "/" + "/".join(re.split(r"[/\s]+", line[1:].strip())[:2])
            verb = re.search(r"(?:^|\s)add\s", line)
            if menu not in ("/ppp/profile", "/ppp/secret") or not verb or line.startswith("#"):
                continue
            pairs = re.findall(r'([\w.-]+)=(?:"((?:\\.|[^"\\])*)"|(\S*))', line[verb.end() :])
            values = {name: _unescaped(quoted or bare) for name, quoted, bare in pairs if name in _SETTABLE[menu]}
            if "name" not in values:
                raise ValueError(f"An entry under {menu} has no name.")
            if "profile" in values and not self.named("/ppp/profile", values["profile"]):
                self.add("/ppp/profile", {"name": values["profile"]})  # An export leaves the built-in ones out.
            try:
                if item := self.named(menu, values["name"]):
                    self._set(menu, item, values)
                else:
                    self.add(menu, values)
            except _Refused as refusal:
                raise ValueError(f"{values['name']}: {refusal}.") from None

    def next_login(self, login: str, password: str | None = None) -> Item | None:
        """The profile that it would get, or None if it would be refused. With no password given, any will do."""
        secret = self.named("/ppp/secret", login)
        if not secret or secret["disabled"] == "true" or password not in (None, secret["password"]):
            return None
        return self.named("/ppp/profile", secret["profile"])

    async def connect(self, login: str) -> Item:
        """Opens a session without asking whether the login may. Changing the secret later leaves it alone."""
        number = next(self._ids)
        session = {".id": f"*{0x80000000 + number:X}", "name": login, "service": "pppoe"}
        session |= {"address": str(IPv4Address("100.64.0.1") + number), "session-id": f"0x{0x81000000 + number:X}"}
        self.sessions.append(session)
        return session

    async def serve(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        self.callers.add(writer)
        is_in = False
        with suppress(OSError, EOFError):
            while not self.down:
                if not (words := await _read_sentence(reader)):
                    continue
                self.heard.append(words)
                if self.before_command:
                    await self.before_command(words)
                if not is_in and words[0] != "/login":
                    writer.write(_sentence("!fatal", "not logged in"))
                    break
                try:
                    replies, is_in = self._answer(words), True
                except _Refused as refusal:
                    replies = [["!trap", f"=message={refusal}"], ["!done"]]
                tags = [word for word in words if word.startswith(".tag=")]
                writer.write(b"".join(_sentence(*reply, *tags) for reply in replies))
        self.callers.discard(writer)
        writer.close()

    def _answer(self, words: list[str]) -> list[list[str]]:
        menu, _, verb = words[0].rpartition("/")
        given, wanted = (dict(w[1:].partition("=")[::2] for w in words[1:] if w[0] == mark) for mark in "=?")
        if words[0] == "/login":
            if tuple(map(int, self.version.split(".")[:2])) < (6, 43):
                return [["!done", f"=ret={secrets.token_hex(16)}"]]
            if (given.get("name"), given.get("password")) != (self.user, self.password):
                raise _Refused("invalid user name or password (6)")
            return [["!done"]]
        if menu not in self.menus:
            raise _Refused("no such command prefix")
        if verb == "print":
            found = [_shown(item, given) for item in self.menus[menu] if wanted.items() <= item.items()]
            return [*(found or ([["!empty"]] if self.version.startswith("7.") else [])), ["!done"]]
        if verb != "remove" and (verb not in ("add", "set", "unset") or menu not in _SETTABLE):
            raise _Refused("no such command")
        if not self.may_write:
            raise _Refused("not enough permissions (9)")
        if verb == "add":
            return [["!done", f"=ret={self.add(menu, given)['.id']}"]]
        item = self._item(menu, given.pop(".id", ""))
        if verb == "set":
            self._set(menu, item, given)
        elif verb == "unset":
            item.pop(given.get("value-name", ""), None)
        else:
            self.menus[menu].remove(item)
        return [["!done"]]

    def _item(self, menu: str, id: str) -> Item:
        if item := next((item for item in self.menus[menu] if item[".id"] == id), None):
            return item
        raise _Refused("no such item (4)" if self.version.startswith("7.") else "no such item")

    def _set(self, menu: str, item: Item, values: Item) -> None:
        if unknown := values.keys() - _SETTABLE[menu]:
            raise _Refused(f"unknown parameter {min(unknown)}")
        if "profile" in values and not self.named("/ppp/profile", values["profile"]):
            raise _Refused("input does not match any value of profile")
        if "disabled" in values and values["disabled"] not in _BOOLEANS:
            raise _Refused("invalid value of disabled, must be either yes or no")
        item.update({name: _BOOLEANS[value] if name == "disabled" else value for name, value in values.items()})


def _unescaped(value: str) -> str:
    """RouterOS writes a byte as `\\C3`, a space as `\\_`, and a special character after a backslash."""

    def byte(found: re.Match[bytes]) -> bytes:
        return bytes([int(found[1], 16)]) if found[1] else found[2].replace(b"_", b" ")

    return re.sub(rb"\\(?:([0-9A-F]{2})|(.))", byte, value.encode()).decode(errors="replace")


def _shown(item: Item, given: Item) -> list[str]:
    names = given[".proplist"].split(",") if ".proplist" in given else item
    return ["!re", *(f"={name}={item[name]}" for name in names if name in item)]


async def _read_sentence(reader: asyncio.StreamReader) -> list[str]:
    words: list[str] = []
    while True:
        # As many bytes of the length follow as its first byte has leading ones.
        bits = f"{(await reader.readexactly(1))[0]:08b}"
        more = len(bits) - len(bits.lstrip("1"))
        length = int(bits[more:] + "".join(f"{byte:08b}" for byte in await reader.readexactly(more)) or "0", 2)
        if not length:
            return words
        words.append((await reader.readexactly(length)).decode(errors="surrogateescape"))


def _sentence(*words: str) -> bytes:
    out = bytearray()
    for word in words:
        data = word.encode(errors="surrogateescape")
        more = max(len(data).bit_length() - 1, 0) // 7
        out += int("1" * more + f"{len(data):0{8 + 7 * more}b}", 2).to_bytes(more + 1) + data
    return bytes(out) + b"\0"


@asynccontextmanager
async def open_routeros(version: str = "7.20") -> AsyncIterator[RouterOs]:
    router = RouterOs(version)
    server = await asyncio.start_server(router.serve, "127.0.0.1", 0, ssl=router.tls)
    router.port = server.sockets[0].getsockname()[1]
    try:
        yield router
    finally:
        server.close()
        for writer in router.callers:
            writer.transport.abort()
