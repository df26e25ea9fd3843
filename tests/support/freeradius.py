"""Debian's FreeRADIUS on loopback, with a private configuration around its stock SQL schema and queries."""

import asyncio
import hashlib
import hmac
import os
import re
import socket
from contextlib import asynccontextmanager
from ipaddress import IPv4Address
from pathlib import Path

from tests.support.helpers import eventually, missing, program

SECRET = "test-secret"
_STOCK = Path("/etc/freeradius/3.0/mods-config/sql/main")
_REPLIES = {
    8: ("Framed-IP-Address", IPv4Address),
    27: ("Session-Timeout", int.from_bytes),
    88: ("Framed-Pool", bytes.decode),
    (14988, 3): ("Mikrotik-Group", bytes.decode),
    (14988, 8): ("Mikrotik-Rate-Limit", bytes.decode),
    (14988, 19): ("Mikrotik-Address-List", bytes.decode),
}
_DATABASE = {
    "postgresql": 'radius_db = "host=127.0.0.1 port={port} dbname={database} user={user} password={password}"',
    "mysql": 'server = 127.0.0.1\nport = {port}\nradius_db = {database}\nlogin = {user}\npassword = "{password}"',
}
_CONFIG = """
libdir = /usr/lib/freeradius
checkrad = /bin/false
cleanup_delay = 0
security {
    reject_delay = 0
}
client local {
    ipaddr = 127.0.0.1
    secret = <secret>
}
instantiate {
    sql
}
modules {
    always ok {
        rcode = ok
    }
    always reject {
        rcode = reject
    }
    expr {
    }
    expiration {
    }
    pap {
    }
    sqlcounter noresetcounter {
        sql_module_instance = sql
        counter_name = Max-All-Session-Time
        check_name = Max-All-Session
        key = User-Name
        reset = never
        $INCLUDE counter.conf
    }
    sql {
        driver = "rlm_sql_<kind>"
        dialect = "<kind>"
        <database>
        acct_table1 = "radacct"
        acct_table2 = "radacct"
        postauth_table = "radpostauth"
        authcheck_table = "radcheck"
        groupcheck_table = "radgroupcheck"
        authreply_table = "radreply"
        groupreply_table = "radgroupreply"
        usergroup_table = "radusergroup"
        client_table = "nas"
        group_attribute = "SQL-Group"
        pool {
            start = 1
            min = 1
            max = 2
            spare = 1
        }
        $INCLUDE queries.conf
    }
}
server default {
    listen {
        type = auth
        ipaddr = 127.0.0.1
        port = <auth>
    }
    listen {
        type = acct
        ipaddr = 127.0.0.1
        port = <acct>
    }
    listen {
        type = coa
        ipaddr = 127.0.0.1
        port = <coa>
    }
    authorize {
        sql
        expiration
        noresetcounter
        pap
    }
    session {
        sql
    }
    authenticate {
        Auth-Type PAP {
            pap
        }
    }
    preacct {
        update request {
            &Acct-Unique-Session-Id := &Acct-Session-Id
        }
    }
    accounting {
        sql
    }
    recv-coa {
        if (&User-Name =~ /^risiti-check/) {
            update reply {
                &Error-Cause := Session-Context-Not-Found
            }
            reject
        }
        ok
    }
    send-coa {
        ok
    }
}
"""


def stock(name, kind="postgresql"):
    try:
        return (_STOCK / kind / name).read_text()
    except OSError:
        missing(f"A readable {_STOCK} (for root and the group freerad)", f"freeradius freeradius-{kind}")


def _free_ports(*names):
    probes = {name: socket.socket(type=socket.SOCK_DGRAM) for name in names}
    for probe in probes.values():
        probe.bind(("127.0.0.1", 0))
    ports = {name: probe.getsockname()[1] for name, probe in probes.items()}
    for probe in probes.values():
        probe.close()
    return ports


def _access_request(number, login, password):
    authenticator, secret, plain = os.urandom(16), SECRET.encode(), password.encode()
    hidden, block = b"", authenticator
    for at in range(0, len(plain), 16):
        pad = hashlib.md5(secret + block).digest()
        block = bytes(a ^ b for a, b in zip(plain[at : at + 16].ljust(16, b"\0"), pad, strict=True))
        hidden += block
    values = {80: bytes(16), 1: login.encode(), 2: hidden, 5: bytes(3) + b"\7"}
    body = b"".join(bytes([type, len(value) + 2]) + value for type, value in values.items())
    packet = bytes([1, number % 256]) + (20 + len(body)).to_bytes(2) + authenticator + body
    return packet[:22] + hmac.digest(secret, packet, "md5") + packet[38:]


def _reply_attributes(body):
    """The first of each, as a router takes it."""
    found = {}
    while body:
        key, value, body = body[0], body[2 : body[1]], body[body[1] :]
        if key == 26:
            key, value = (int.from_bytes(value[:4]), value[4]), value[6:]
        if key in _REPLIES:
            name, decode = _REPLIES[key]
            found.setdefault(name, str(decode(value)))
    return found


def _ask_all(port, passwords):
    replies = {}
    with socket.socket(type=socket.SOCK_DGRAM) as client:
        client.settimeout(20)
        client.connect(("127.0.0.1", port))
        for number, (login, password) in enumerate(passwords.items()):
            client.send(_access_request(number, login, password))
            reply = client.recv(4096)
            replies[login] = _reply_attributes(reply[20:]) if reply[0] == 2 else None
    return replies


class FreeRadius:
    def __init__(self, ports, log):
        self.ports, self.log = ports, log

    async def _radclient(self, kind, attributes):
        process = await asyncio.create_subprocess_exec(
            *(program("radclient", "freeradius-utils"), "-x", f"127.0.0.1:{self.ports[kind]}", kind, SECRET),
            stdin=asyncio.subprocess.PIPE,
            stdout=asyncio.subprocess.PIPE,
            stderr=asyncio.subprocess.DEVNULL,
        )
        out, _ = await process.communicate("\n".join(f"{name} = '{v}'" for name, v in attributes.items()).encode())
        _, received, reply = out.decode().partition("Received ")
        assert received, self.log.read_text()[-3000:]
        return reply.split()[0], dict(re.findall(r'^\t(\S+) = "?(.*?)"?$', reply, re.MULTILINE))

    async def log_in(self, login, password):
        """The reply's attributes if the login is accepted, else None."""
        code, attributes = await self._radclient("auth", {"User-Name": login, "User-Password": password})
        return attributes if code == "Access-Accept" else None

    async def log_in_all(self, passwords):
        """`log_in` for each login of the mapping, on one socket, since radclient takes a process for each."""
        return await asyncio.to_thread(_ask_all, self.ports["auth"], passwords)

    async def start_session(self, login, session_id, nas_address, address):
        session = {"User-Name": login, "Acct-Session-Id": session_id, "Framed-IP-Address": address}
        await self._radclient("acct", {"Acct-Status-Type": "Start", "NAS-IP-Address": nas_address} | session)

    def received(self, code):
        """The attributes of each such request, as FreeRADIUS decoded them."""
        requests = re.findall(rf"Received {code} .*\n((?:\(\d+\)   \S+ = .*\n)+)", self.log.read_text())
        return [dict(re.findall(r'   (\S+) = "?(.*?)"?$', each, re.MULTILINE)) for each in requests]


@asynccontextmanager
async def running_freeradius(folder, tables):
    """On PostgreSQL or MariaDB. It also counts `Max-All-Session` and `Simultaneous-Use`, as an ISP's server does."""
    ports, log, config = _free_ports("auth", "acct", "coa"), folder / "freeradius.log", _CONFIG
    kind = tables.form.get("kind", "postgresql")
    database = _DATABASE[kind].format_map(tables.form)
    for name, value in (ports | {"secret": SECRET, "database": database, "kind": kind}).items():
        config = config.replace(f"<{name}>", str(value))
    (folder / "radiusd.conf").write_text(config)
    (folder / "queries.conf").write_text(stock("queries.conf", kind))
    (folder / "counter.conf").write_text(stock("noresetcounter.conf", f"../counter/{kind}"))
    with log.open("w") as output:
        process = await asyncio.create_subprocess_exec(
            program("freeradius", "freeradius"), "-X", "-d", folder, stdout=output, stderr=output
        )
    try:
        await eventually(lambda: "Ready to process requests" in log.read_text() or process.returncode is not None)
        assert process.returncode is None, log.read_text()[-3000:]
        yield FreeRadius(ports, log)
    finally:
        if process.returncode is None:
            process.kill()
        await process.wait()
