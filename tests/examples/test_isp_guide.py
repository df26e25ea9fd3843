"""docs/guides/isp.md, typed into a shell command by command. A comment after a command is a part of what it must print.

The guide's addresses become loopback ones, and its tenant is a test one, since only that may use the simulators.
"""

import asyncio
import json
import re
import shlex
import socket
import sys
from contextlib import asynccontextmanager

import pytest

from risiti.tenants import tenants
from risiti.testing.sandbox.router import open_router
from risiti.testing.sandbox.routeros import open_routeros
from tests.examples.test_shop import exported, running
from tests.features.takeover.earlier import PhpNuxBill
from tests.support.freeradius import running_freeradius
from tests.support.helpers import ROOT, eventually, program
from tests.support.merchant import Merchant
from tests.support.processes import environment

GUIDE = (ROOT / "docs/guides/isp.md").read_text()
SECTIONS = dict(re.findall(r"^#+ (.+)\n((?:(?!#+ ).*\n)*)", GUIDE, re.MULTILINE))
CHANGES_THE_MACHINE = ("sudo apt-get ", "sudo ln ")
REHEARSAL = ("Moving an ISP in, in one evening", "1. Rehearse", "Rehearsing with a router's secrets")
EXPORT = "/ppp profile\nadd name=home rate-limit=5M/10M\n/ppp secret\nadd name=zoe password=hers profile=home\n"
NOT_LOOPBACK = re.compile(r"10\.8\.|https://")


def blocks(section, language):
    return re.findall(rf"```{language}\n(.*?)```", SECTIONS[section], re.DOTALL)


def commands_of(section):
    """An indented line continues its command."""
    every = [command for block in blocks(section, "sh") for command in re.findall(r"^\S.*(?:\n .*)*", block, re.M)]
    return [command for command in every if not command.startswith(CHANGES_THE_MACHINE)]


class Terminal:
    def __init__(self, bash, folder):
        self.bash, self.folder, self.followed, self.here = bash, folder, set(), {}

    async def type(self, command):
        for theirs, ours in self.here.items():
            command = command.replace(theirs, str(ours))
        assert not NOT_LOOPBACK.search(command), command
        self.bash.stdin.write(f"{{ {command}\n}} </dev/null; printf '\\0%s\\n' $?\n".encode())
        printed = (await self.bash.stdout.readuntil(b"\0"))[:-1].decode()
        assert await self.bash.stdout.readline() == b"0\n", f"{command}\n{printed}"
        return printed

    async def follow(self, section, then=None, **instead):
        """`instead` has a coroutine for each `risiti` command that keeps running."""
        self.followed.add(section)
        for command in commands_of(section):
            expected = command.partition("  # ")[2]
            if start := instead.get(command.removeprefix("risiti ")):
                await start()
            else:
                printed = await self.type(command)
                assert expected in printed, f"{command}\n{printed}"
            if then:
                await then()

    def save(self, section, name, ours):
        """The guide's own file, with our values in place of its placeholders."""
        (body,) = re.findall(rf"as `{name}`:\n\n```json\n(.*?)```", SECTIONS[section], re.DOTALL)
        theirs = json.loads(body)
        inner = {"credentials": theirs["credentials"] | ours["credentials"]} if "credentials" in ours else {}
        text = json.dumps(theirs | ours | inner, ensure_ascii=False)
        assert "…" not in text and not NOT_LOOPBACK.search(text)
        (self.folder / name).write_text(text)


@asynccontextmanager
async def terminal(folder, env):
    program("curl", "curl"), program("jq", "jq")
    pipes = {"stdin": asyncio.subprocess.PIPE, "stdout": asyncio.subprocess.PIPE, "stderr": asyncio.subprocess.STDOUT}
    env = env | {"no_proxy": "127.0.0.1"}
    bash = await asyncio.create_subprocess_exec("bash", "-o", "pipefail", cwd=folder, env=env, limit=2**22, **pipes)
    try:
        opened = Terminal(bash, folder)
        await opened.type(f'risiti() {{ {shlex.quote(sys.executable)} -m risiti "$@"; }}')
        await opened.follow(REHEARSAL[0])
        yield opened
    finally:
        bash.stdin.close()
        await bash.wait()


async def test_the_rehearsal_cuts_a_subscriber_off_and_a_payment_lets_them_back_in(postgresql, tmp_path):
    (tmp_path / "rehearsal.csv").write_text(*blocks("1. Rehearse", "csv"))
    async with (
        running("-m", "risiti", "dev", "--port", "0", env=environment(), until="Ctrl-C") as (_, printed),
        terminal(tmp_path, environment()) as shell,
    ):

        async def paste():
            await shell.type("; ".join(f"export {name}={value}" for name, value in exported(printed).items()))

        await shell.follow("1. Rehearse", dev=paste)
        (tmp_path / "secrets.rsc").write_text(EXPORT)
        await shell.follow(REHEARSAL[2])


@pytest.mark.settings(worker=False)
@pytest.mark.timeout(300)
async def test_the_evening_and_its_undo_and_then_the_other_ways_in(world, mariadb, tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    ours = {name: world.settings[name] for name in ("database_url", "data_dir")}
    shell = await world.stack.enter_async_context(terminal(tmp_path, environment(**ours, source_password="its own")))
    shell.here = {"https://pay.example.com": f"http://127.0.0.1:{port}", " --live": "", "10.8.0.0/24": "127.0.0.1/32"}
    as_root = f'--no-defaults -S {mariadb.socket} -uroot "$@"'
    await shell.type(f'sudo() {{ "$@"; }}; mysql() {{ mariadb {as_root}; }}; mysqldump() {{ mariadb-dump {as_root}; }}')
    world.stack.push_async_callback(
        shell.type,
        "mysql -e 'DROP DATABASE IF EXISTS radius; DROP USER IF EXISTS radius@localhost, risiti@\"127.0.0.1\"'",
    )

    async def idle():
        async def is_idle():
            busy = "SELECT true FROM jobs WHERE status = 'running' OR (status = 'waiting' AND run_at <= now()) LIMIT 1"
            return not await world.db.fetchval(busy)

        await eventually(is_idle)

    async def follow(*sections):
        for section in sections:
            await shell.follow(section, idle)

    async def serve():
        await world.process("serve", "--port", port, public_url=f"http://127.0.0.1:{port}")

    await shell.follow("A new FreeRADIUS")
    assert "radcheck" in await shell.type("mysql radius -e 'SHOW TABLES'")
    await shell.follow("2. Install Risiti and open the console", serve=serve)
    (tenant,) = await tenants.every(world.db)
    merchant = Merchant(world, tenant, await shell.type("printf $RISITI_API_KEY"), f"http://127.0.0.1:{port}")

    old = await PhpNuxBill.open(merchant, mariadb, is_connected=False)
    old.plan("Home 10")
    old.customer("me", "Home 10", days=3)
    old.customer("lapsed", "Home 10", days=-5)
    await old.save()
    name = old.tables.name
    freeradius = await world.stack.enter_async_context(running_freeradius(tmp_path, old.tables))

    async def online():
        return {login for login, reply in (await freeradius.log_in_all(old.passwords)).items() if reply}

    shell.here |= {"10.8.0.1": "127.0.0.1", "3306": mariadb.port, "--database phpnuxbill": f"--database {name}"}
    shell.here |= {
        "radius phpnuxbill": name,
        "ON radius.": f"ON {name}.",
        "ON phpnuxbill.": f"ON {name}.",
        "…": "its own",
    }
    await follow("3. Back up")
    assert "pw-lapsed" in (tmp_path / "old-system.sql").read_text()

    await shell.type(f"mysql -e {shlex.quote(*blocks('With FreeRADIUS', 'mysql'))}")
    shell.save("With FreeRADIUS", "radius.json", old.tables.form | {"user": "risiti", "password": "its own"})
    shell.save("With FreeRADIUS", "router.json", (await world.stack.enter_async_context(open_router(old.tables))).form)
    await follow("With FreeRADIUS")
    before = await old.radius_rows()
    await follow("From PHPNuxBill or daloRADIUS")
    assert await online() == {"me"}

    old.pairs("radreply", "me", {"Mikrotik-Rate-Limit": "1M/1M"})  # Something for the repair to do.
    await old.tables.pool.execute("DELETE FROM radreply WHERE attribute = 'Mikrotik-Rate-Limit'")
    await old.save()
    await follow("6. Audit")
    assert len(await merchant.all("login_repairs")) == 1

    mpesa, sms = world.sandbox.simulators["mpesa"], world.sandbox.sms["africastalking"]
    credentials, step = mpesa.new_credentials(), "7. Connect the paybill and SMS"
    stopped_at = world.clock.now().isoformat()
    shell.save(step, "paybill.json", {"base_url": mpesa.url, "books_from": stopped_at, "credentials": credentials})
    shell.save(step, "sms.json", sms.channel())
    await follow(step)
    assert [each for each in await merchant.all("messages") if each["customer"]] == []

    await follow("8. Switch over")
    await mpesa.deposit(mpesa.account_of(credentials), 100_000, "lapsed")
    await world.sandbox.until_idle()
    await idle()
    assert await online() == {"me", "lapsed"}
    assert any("You are paid up to" in each.text for each in sms.sent)

    await follow("Every day")
    assert "me Mfano" in (tmp_path / "ending.csv").read_text()
    assert [each["done"] for each in await merchant.all("bulk_actions")] == [2]

    await follow("Undoing it")
    assert (await old.radius_rows(), await online()) == (before, {"me"})
    assert "lapsed" in (tmp_path / "paid-since.csv").read_text()

    router = await world.stack.enter_async_context(open_routeros())
    router.add("/ppp/profile", {"name": "home", "rate-limit": "5M/10M"})
    router.add("/ppp/secret", {"name": "zoe", "password": "hers", "profile": "home"})
    (tmp_path / "secrets.rsc").write_text(EXPORT)
    (tmp_path / "export.csv").write_text(
        "Portal login,Full name,Internet plans,Account balance\n000001,Amina Mfano,home,0\n"
    )
    shell.save("With MikroTik alone", "mikrotik.json", router.form)
    await follow("With MikroTik alone", "From a router's secrets", "From any other system")
    assert router.next_login("zoe", "hers")
    assert {each["login"] for each in await merchant.all("subscribers")} == {"zoe", "000001"}

    assert {section for section in SECTIONS if commands_of(section)} == shell.followed | {*REHEARSAL}
