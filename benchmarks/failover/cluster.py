"""Three database machines and the network between them. This process must be in namespaces of its own."""

import asyncio
import os
import signal
import ssl
from asyncio.subprocess import Process
from collections.abc import Collection, Iterable
from pathlib import Path
from typing import Any

import aiohttp

from benchmarks.bench import output

NODES = "nodes"
"""This process's own place on the network, which it shares with Risiti's nodes and the simulators."""
MACHINES = ("db1", "db2", "db3")

_RECIPE = Path(__file__).parents[2] / "deploy/patroni"
_BOOT = Path(__file__).with_name("machine.sh")
_NUMBERS = {NODES: 10, "db1": 11, "db2": 12, "db3": 13}
_NOBODYS_MAC = "02:00:00:00:00:99"


def _address(name: str) -> str:
    return f"192.0.2.{_NUMBERS[name]}"


def _mac(name: str) -> str:
    return f"02:00:00:00:00:{_NUMBERS[name]}"


async def _ip(name: str, command: str) -> None:
    await output("ip", *(() if name == NODES else ("-n", name)), *command.split())


class Cluster:
    def __init__(self, folder: Path, http: aiohttp.ClientSession) -> None:
        self._folder = folder
        self._files = folder / "prepared"
        self._http = http
        self._running: dict[str, Process] = {}

    @property
    def database_url(self) -> str:
        url = (self._files / "risiti.env").read_text().split("'")[1]
        return url.replace("/etc/risiti-database.crt", str(self._files / "ca.crt"))

    async def start(self, *, asynchronous: bool) -> None:
        await output(_RECIPE / "prepare", self._files, *map(_address, MACHINES), f"{_address(NODES)}/32")
        self._tls = ssl.create_default_context(cafile=self._files / "ca.crt")
        self._tls.load_cert_chain(self._files / "db1/machine.crt", self._files / "db1/machine.key")
        self._change_setting("mode: required", 'mode: "off"')  # A watchdog would reset the real machine.
        if asynchronous:
            self._change_setting("synchronous_mode: true", "synchronous_mode: false")
            self._change_setting("synchronous_mode_strict: true", "synchronous_mode_strict: false")
        await self._lay_network()
        await self.repair()

    def _change_setting(self, old: str, new: str) -> None:
        for name in MACHINES:
            file = self._files / name / "patroni.yml"
            before, after = file.read_text().split(old)
            file.write_text(before + new + after)

    async def _lay_network(self) -> None:
        await output("mount", "-t", "tmpfs", "tmpfs", "/run")  # Where `ip` keeps the names of namespaces.
        await _ip(NODES, f"link add eth0 address {_mac(NODES)} type bridge")
        for name in MACHINES:
            await _ip(NODES, f"netns add {name}")
            await _ip(NODES, f"link add {name} up master eth0 type veth peer eth0 address {_mac(name)} netns {name}")
        for name in _NUMBERS:
            await _ip(name, f"address add {_address(name)}/24 dev eth0")
            await _ip(name, "link set eth0 up")
            await _ip(name, "link set lo up")

    async def cut(self, name: str, others: Iterable[str] = tuple(_NUMBERS)) -> None:
        """Packets between them go to a hardware address that nobody has, so no error tells their sender."""
        await asyncio.gather(
            *(
                self._direct(sender, receiver, _NOBODYS_MAC)
                for other in others
                if other != name
                for sender, receiver in ((name, other), (other, name))
            )
        )

    async def _direct(self, sender: str, receiver: str, mac: str) -> None:
        await _ip(sender, f"neighbour replace {_address(receiver)} lladdr {mac} dev eth0 nud permanent")

    async def kill(self, name: str) -> None:
        """As in a power cut, it does not even close its connections."""
        await self.cut(name)
        unshare = self._running.pop(name)
        kill_namespace(unshare.pid)
        await unshare.wait()

    async def repair(self) -> None:
        """Joins every machine to every other, and boots those that are not running."""
        for sender in _NUMBERS:
            for receiver in _NUMBERS.keys() - {sender}:
                await self._direct(sender, receiver, _mac(receiver))
        for name in MACHINES:
            if name not in self._running:
                logs = self._folder / "logs" / name
                with Path(f"{logs}-boot.log").open("ab") as log:
                    self._running[name] = await asyncio.create_subprocess_exec(
                        *("ip", "netns", "exec", name, "unshare", "--pid", "--ipc", "--mount-proc", "--fork"),
                        *map(str, ("sh", _BOOT, self._folder / name, self._files / name, logs)),
                        env={"PATH": "/usr/sbin:/usr/bin:/sbin:/bin", "LANG": "C.UTF-8"},
                        stdout=log,
                        stderr=log,
                    )

    async def roles(self) -> dict[str, str] | None:
        """Each machine's `primary`, `sync` or `async`, if there is one primary and both others stream from it."""
        if len(primaries := await self.primaries(MACHINES)) != 1:
            return None
        ((primary, status),) = primaries.items()
        streaming = [each for each in status.get("replication", ()) if each["state"] == "streaming"]
        roles = {primary: "primary"} | {each["application_name"]: each["sync_state"] for each in streaming}
        return roles if roles.keys() == set(MACHINES) else None

    async def primaries(self, among: Collection[str]) -> dict[str, Any]:
        """What Patroni says of each machine that runs as a primary."""
        statuses = zip(among, await asyncio.gather(*map(self._status, among)), strict=True)
        return {name: status for name, status in statuses if status.get("role") == "master"}

    async def _status(self, name: str) -> Any:
        try:
            async with asyncio.timeout(3), self._http.get(f"https://{_address(name)}:8008/", ssl=self._tls) as response:
                return await response.json()
        except (aiohttp.ClientError, TimeoutError):
            return {}

    async def etcd_term(self) -> int:
        """It rises with each election."""
        url = f"https://{_address(MACHINES[0])}:2379/v3/maintenance/status"
        async with self._http.post(url, json={}, ssl=self._tls) as response:
            return int((await response.json())["raftTerm"])


def kill_namespace(unshare_pid: int) -> None:
    """Kills the child of `unshare`, if it has one yet. The kernel kills the rest, and only then does `unshare` end."""
    child = Path(f"/proc/{unshare_pid}/task/{unshare_pid}/children").read_text()
    os.kill(int(child or unshare_pid), signal.SIGKILL)
