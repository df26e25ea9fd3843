"""What RouterOS prints for `/ppp export`: its secrets, and the profiles that hold their speeds."""

import re
from collections.abc import Iterator
from ipaddress import ip_address

from risiti.features.takeover.model import OldPlan, OldSubscriber, OldSystem
from risiti.infra.spreadsheets import BadFile

_HOW = "On the router, run /ppp export show-sensitive file=ppp (on RouterOS 6, without show-sensitive)."
_COMMAND = re.compile(r"(?P<menu>/[\w/ -]*?)?\s*(?:\b(?P<verb>add|set)\b(?P<rest>.*))?")
_FINDING = re.compile(r"\s*(?:\[ *find[^\]]*\]|\*[0-9A-F]+|\d+)(?=\s|$)")
_PAIR = re.compile(r'\s+(?:!\S+|(?P<name>[\w.-]+)=(?:"(?P<quoted>(?:\\.|[^"\\])*)"|(?P<bare>[^\s"]*)))(?=\s|$)')
_ESCAPE = re.compile(rb"\\([0-9A-F]{2}|.)")
_ESCAPED = {b"n": b"\n", b"r": b"\r", b"t": b"\t", b"_": b" "}
_BUILT_IN = {"*0": "default", "*FFFFFFFE": "default-encryption"}
_READ = {"name", "password", "profile", "service", "disabled", "comment", "remote-address"}


def read(data: bytes, router: str | None) -> OldSystem:
    try:
        export = data.decode("utf-8-sig")
    except UnicodeDecodeError:
        raise BadFile(f"The file is not UTF-8 text. Use it as the router wrote it. {_HOW}") from None
    old = OldSystem(source="ppp")
    for number, menu, verb, rest in _commands(export):
        if menu == "ppp profile":
            _read_profile(old, verb, rest, number)
        elif menu == "ppp secret" and verb == "add":
            _read_secret(old, _values(rest, number), number, router)
        elif menu == "ppp secret":
            raise BadFile(f"Line {number} is not a secret as an export writes it. {_HOW}")
    if not old.subscribers and not old.left_out:
        raise BadFile(f"The file has no /ppp secret entries. {_HOW}")
    used = {subscriber.plan for subscriber in old.subscribers}
    old.plans = {name: old.plans.get(name) or _lacking(name) for name in sorted(filter(None, used))}
    return old


def _lacking(profile: str) -> OldPlan:
    return OldPlan(name=profile, is_described=False)


def _commands(export: str) -> Iterator[tuple[int, str, str, str]]:
    """Each command's line number, menu, verb and arguments. A line that ends in a backslash goes on in the next."""
    menu, lines = "", enumerate(map(str.strip, export.splitlines()), 1)
    for number, line in lines:
        if not line or line.startswith("#"):
            continue
        while (len(line) - len(line.rstrip("\\"))) % 2:
            if not (following := next((more for _, more in lines if more), None)):
                raise BadFile(f"The file ends in the middle of line {number}. Copy all of it.")
            line = line[:-1] + following
        if line.startswith("["):  # The terminal's prompt, in an export that was copied from the screen.
            continue
        command = _COMMAND.fullmatch(line)
        if command and command["menu"]:
            menu = " ".join(command["menu"].replace("/", " ").split())
        elif line.startswith("/"):
            menu = ""
        if not command or command["verb"]:
            yield number, menu, command["verb"] if command else "", command["rest"] if command else line


def _values(arguments: str, number: int) -> dict[str, str]:
    values, at = {}, 0
    while at < len(arguments):
        if not (pair := _PAIR.match(arguments, at)):
            # The line itself is not shown, as it may hold a password.
            raise BadFile(f"Line {number} has a stray word or an open quotation mark. {_HOW}")
        if pair["name"]:
            values[pair["name"]] = _unescaped(pair["quoted"] or pair["bare"] or "")
        at = pair.end()
    return values


def _unescaped(value: str) -> str:
    def byte(escape: re.Match[bytes]) -> bytes:
        return bytes.fromhex(escape[1].decode()) if len(escape[1]) == 2 else _ESCAPED.get(escape[1], escape[1])

    return _ESCAPE.sub(byte, value.encode()).decode(errors="replace")


def _read_profile(old: OldSystem, verb: str, arguments: str, number: int) -> None:
    which = _FINDING.match(arguments) if verb == "set" else None
    values = _values(arguments[which.end() :] if which else arguments, number)
    if name := values.get("name") or (which and _BUILT_IN.get(which[0].strip(), "default")):
        remote = values.get("remote-address", "")
        pool = None if _is_address(remote) else remote or None
        old.plans[name] = OldPlan(name=name, rate_limit=values.get("rate-limit"), pool=pool)


def _is_address(text: str) -> bool:
    try:
        return bool(ip_address(text))
    except ValueError:
        return False


def _read_secret(old: OldSystem, values: dict[str, str], number: int, router: str | None) -> None:
    if not (login := values.get("name")):
        old.leave_out(f"Line {number}", "The secret has no name.")
        return
    if (service := values.get("service", "any")) not in ("pppoe", "any"):
        old.leave_out(login, f"It is for {service}, not PPPoE.")
        return
    if unread := sorted(name for name in values.keys() - _READ if values[name]):
        old.note(login, f"These stay on its secret, and are not copied to Risiti or RADIUS: {', '.join(unread)}.")
    old.subscribers.append(
        OldSubscriber(
            account=login,
            name=values.get("comment", ""),
            plan=values.get("profile") or "default",
            logins=[login],
            password=values.get("password") or None,
            disabled=values.get("disabled", "no").lower() in ("yes", "true"),
            address=values.get("remote-address") or None,
            router=router,
            on_radius=False,
        )
    )
