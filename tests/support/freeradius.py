"""Debian's FreeRADIUS on loopback, with a private configuration around its stock SQL schema and queries."""

import asyncio
import re
import socket
from contextlib import asynccontextmanager
from pathlib import Path

from tests.support.helpers import eventually, missing, program

SECRET = "test-secret"
_STOCK = Path("/etc/freeradius/3.0/mods-config/sql/main/postgresql")
_CONFIG = """
libdir = /usr/lib/freeradius
security {
    reject_delay = 0
}
client local {
    ipaddr = 127.0.0.1
    secret = <secret>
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
    sql {
        driver = "rlm_sql_postgresql"
        dialect = "postgresql"
        radius_db = "<database>"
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
        pap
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


def stock(name):
    try:
        return (_STOCK / name).read_text()
    except OSError:
        missing(f"A readable {_STOCK} (for root and the group freerad)", "freeradius freeradius-postgresql")


def _free_ports(*names):
    probes = {name: socket.socket(type=socket.SOCK_DGRAM) for name in names}
    for probe in probes.values():
        probe.bind(("127.0.0.1", 0))
    ports = {name: probe.getsockname()[1] for name, probe in probes.items()}
    for probe in probes.values():
        probe.close()
    return ports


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

    async def start_session(self, login, session_id, nas_address, address):
        session = {"User-Name": login, "Acct-Session-Id": session_id, "Framed-IP-Address": address}
        await self._radclient("acct", {"Acct-Status-Type": "Start", "NAS-IP-Address": nas_address} | session)

    def received(self, code):
        """The attributes of each such request, as FreeRADIUS decoded them."""
        requests = re.findall(rf"Received {code} .*\n((?:\(\d+\)   \S+ = .*\n)+)", self.log.read_text())
        return [dict(re.findall(r'   (\S+) = "?(.*?)"?$', each, re.MULTILINE)) for each in requests]


@asynccontextmanager
async def running_freeradius(folder, tables):
    ports, log, config = _free_ports("auth", "acct", "coa"), folder / "freeradius.log", _CONFIG
    database = f"host=127.0.0.1 port={tables.port} dbname={tables.name} user={tables.name} password={tables.password}"
    for name, value in (ports | {"secret": SECRET, "database": database}).items():
        config = config.replace(f"<{name}>", str(value))
    (folder / "radiusd.conf").write_text(config)
    (folder / "queries.conf").write_text(stock("queries.conf"))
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
