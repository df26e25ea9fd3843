"""What FreeRADIUS 3 answers to a login's rows. Pure, and tested against the real server on random rows.

It assumes the stock queries, the right password, and that `Max-All-Session` and `Simultaneous-Use` are enforced. A
condition on the request, such as `Calling-Station-Id == …`, is taken to hold when the subscriber dials.
"""

import hashlib
import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import UTC, datetime, tzinfo

from risiti.features.access.actual import Actual, Obstacle
from risiti.features.access.radius.rows import PASSWORDS, Pair, Rows

VOUCHER = "Tmp-String-9"
"""Marks a real password that looks scrambled. FreeRADIUS keeps this attribute for local use, and never sends it."""

_SCRAMBLED = re.compile(r"[0-9a-f]{32}")  # PHPNuxBill shuts a user out by putting an MD5 digest in their place.
_ASSIGNMENTS = (":=", "+=")
_OPERATORS = (*_ASSIGNMENTS, "=", "==", "!=", ">", ">=", "<", "<=", "=~", "!~", "=*", "!*")
_NEVER_COMPARED = ("auth-type", "crypt-password", "user-password")
_COUNTS = ("simultaneous-use", "max-all-session")
_AUTH_TYPES = ("accept", "reject", "pap", "chap", "ms-chap", "mschap", "eap", "digest", "local")
_DATES = [
    f"{day}{time}"
    for month in ("%b", "%B")
    for day in (f"%d {month} %Y", f"{month} %d %Y")
    for time in ("", " %H:%M", " %H:%M:%S")
]


@dataclass(slots=True)
class Verdict:
    control: list[Pair] = field(default_factory=list)
    reply: list[Pair] = field(default_factory=list)
    refusal: Obstacle | None = None
    culprit: Pair | None = None
    """The row that the refusal rests on."""
    failed: Pair | None = None
    """The user's condition that does not hold, for which FreeRADIUS skips all the user's rows."""
    is_shut: bool = False
    """Whether the login's own `Expiration` has passed."""
    is_conditional: bool = False
    """Whether a group applies only to some requests, such as those from one router."""

    @property
    def accepted(self) -> bool:
        return not (self.refusal or self.is_shut)

    def values(self, attribute: str) -> list[str]:
        """Of a reply attribute. A router goes by the first."""
        return [_text(each) for each in self.reply if each.key == attribute.lower()]

    def first(self, key: str) -> Pair | None:
        return next((each for each in self.control if each.key == key), None)


def actual(rows: Rows, now: datetime, zone: tzinfo = UTC) -> Actual:
    found = judge(rows, now, zone)
    rate_limit = next(iter(found.values("Mikrotik-Rate-Limit")), None)
    return Actual(rows.name, found.accepted, found.refusal, rate_limit, tuple(found.values("Mikrotik-Address-List")))


def judge(rows: Rows, now: datetime, zone: tzinfo = UTC) -> Verdict:
    """`zone` is that of the RADIUS host, in which it reads a date in words."""
    found = Verdict()
    _gather(found, rows, now, zone)
    if found.refusal:
        return found
    expiration = found.first("expiration")
    has_expired = bool(expiration and (_moment(expiration, zone) or now) <= now)
    found.is_shut = has_expired and not (expiration and expiration.is_of_group)
    auth_type, counter, limit = (found.first(key) for key in ("auth-type", "max-all-session", "simultaneous-use"))
    password = next((each for each in found.control if _is_usable_password(each)), None)
    method = _text(auth_type).lower() if auth_type else None
    if method == "reject":
        found.refusal, found.culprit = "rejected", auth_type
    elif method == "local":  # From FreeRADIUS 1. Later versions know the word, and have no such method.
        found.refusal, found.culprit = "bad_row", auth_type
    elif has_expired and not found.is_shut:
        found.refusal, found.culprit = "group_expired", expiration
    elif method != "accept" and not password:
        found.refusal, found.culprit = "bad_row" if found.failed else "no_password", found.failed
    elif method != "accept" and password and _is_scrambled(password, rows):
        found.refusal, found.culprit = "scrambled", password
    elif counter and rows.seconds_used >= int(_text(counter)):
        found.refusal, found.culprit = "time_used_up", counter
    elif limit and len(rows.stale_sessions) >= max(int(_text(limit)), 1):
        found.refusal, found.culprit = "stale_session", limit
    return found


def _gather(found: Verdict, rows: Rows, now: datetime, zone: tzinfo) -> None:
    """The user's rows, then each group's by priority, until one that applies does not fall through."""

    def take(pairs: Sequence[Pair], *, needs_checks: bool) -> tuple[Pair | None, bool | None]:
        """Gives the condition that failed, or else what the reply says about falling through."""
        checks, replies = [it for it in pairs if it.is_check], [it for it in pairs if not it.is_check]
        failed = next((it for it in checks if not _holds(it, now, zone)), None)
        is_skipped = failed or (needs_checks and not checks)
        if bad := next((it for it in (checks if is_skipped else pairs) if not _is_readable(it, zone)), None):
            found.refusal, found.culprit = "bad_row", bad
        if is_skipped or bad:
            return failed, None
        _merge(found.control, [it for it in checks if _is_setting(it) or it.op == "=="])
        _merge(found.reply, [it for it in replies if it.op in (*_ASSIGNMENTS, "=", "==") and it.key != "fall-through"])
        return None, next((_text(it).lower() in ("yes", "1") for it in replies if it.key == "fall-through"), None)

    found.failed, falls_through = take(rows.own, needs_checks=True)
    if falls_through is not False:
        for membership in sorted(rows.memberships, key=lambda each: each.priority):
            if found.refusal:
                break
            pairs = rows.groups.get(membership.group, ())
            mismatch, falls_through = take(pairs, needs_checks=False)
            if not mismatch:
                found.is_conditional |= any(it.is_check and not _is_setting(it) for it in pairs)
                if not falls_through:
                    break


def _merge(held: list[Pair], new: Sequence[Pair]) -> None:
    """Rows are compared only with what earlier sets gave, so of two `:=` rows in one set the first stays in front."""
    earlier = list(held)
    for pair in new:
        same = [each for each in earlier if each.key == pair.key]
        if pair.op == "==":  # It sets nothing, and throws out each other value.
            for other in (each for each in same if _text(each).lower() != _text(pair).lower()):
                held.remove(other)
                earlier.remove(other)
        elif not same or pair.op == "+=":
            held.append(pair)
        elif pair.op == ":=":
            held[held.index(same[0])] = pair
            earlier.remove(same[0])


def _is_setting(check: Pair) -> bool:
    """As against a condition. With `=`, it counts only if nothing has set the attribute yet."""
    return check.op in _ASSIGNMENTS or (check.op == "=" and check.key in (*_NEVER_COMPARED, "expiration"))


def _holds(check: Pair, now: datetime, zone: tzinfo) -> bool:
    """Any operator but `:=` and `+=` compares with the request, which never has the server's own attributes."""
    if check.op in _ASSIGNMENTS or check.key in _NEVER_COMPARED:
        return True
    if check.key == "expiration":
        return now <= (_moment(check, zone) or now)
    return not (check.key in _COUNTS or PASSWORDS.fullmatch(check.key))


def _is_readable(pair: Pair, zone: tzinfo) -> bool:
    if pair.op not in _OPERATORS or not pair.attribute:
        return False
    if pair.key == "expiration":
        return _moment(pair, zone) is not None
    if pair.key == "auth-type":
        return _text(pair).lower() in _AUTH_TYPES
    return pair.key not in _COUNTS or re.fullmatch(r"[0-9]{1,19}", _text(pair)) is not None


def _is_usable_password(pair: Pair) -> bool:
    """FreeRADIUS 3 ignores the `User-Password` of older set-ups."""
    return bool(PASSWORDS.fullmatch(pair.key) and pair.key != "user-password" and pair.value)


def voucher_for(password: str) -> str | None:
    if not _SCRAMBLED.fullmatch(password):
        return None
    return f"Real password {hashlib.sha256(password.encode()).hexdigest()[:8]}"


def _is_scrambled(password: Pair, rows: Rows) -> bool:
    voucher = voucher_for(password.value) if password.key == "cleartext-password" else None
    return voucher is not None and all(each.value != voucher for each in rows.named("radcheck", VOUCHER))


def _text(pair: Pair) -> str:
    value = pair.value
    return value[1:-1] if len(value) > 1 and value[0] == value[-1] and value[0] in "'\"" else value


def _moment(expiration: Pair, zone: tzinfo) -> datetime | None:
    text = _text(expiration).strip()
    if re.fullmatch(r"[0-9]{1,10}", text):
        return datetime.fromtimestamp(int(text), UTC)
    words = " ".join(text.split()[:4])  # A zone after the time is ignored.
    for pattern in _DATES:
        with suppress(ValueError):
            return datetime.strptime(words, pattern).replace(tzinfo=zone)
    return None
