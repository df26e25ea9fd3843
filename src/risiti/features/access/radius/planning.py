"""What a login's rows should become. Pure: `rows.difference` turns the answer into changes."""

from collections.abc import Sequence
from dataclasses import replace
from datetime import datetime, tzinfo

from risiti.features.access.actual import Wanted
from risiti.features.access.radius import attributes, verdict
from risiti.features.access.radius.attributes import PASSWORD, Add, Edit, Put, Withdraw
from risiti.features.access.radius.rows import PASSWORDS, Rows


def edited(rows: Rows, edits: Sequence[Edit]) -> Rows:
    for edit in edits:
        match edit:
            case Put(item, value):
                rows = rows.setting(*item, value)
            case Withdraw(item, ours):
                rows = rows.without([each for each in rows.named(*item) if each.value in ours])
            case Add(item, value) if all(each.value != value for each in rows.named(*item)):
                rows = rows.adding(*item, value, "+=")
    return rows


def with_password(rows: Rows, password: str) -> Rows:
    """Afterwards no other password works."""
    others = [it for it in rows.own if it.is_check and PASSWORDS.fullmatch(it.key) and it not in rows.named(*PASSWORD)]
    rows = rows.without(others).setting(*PASSWORD, password)
    vouchers = [each for each in rows.named("radcheck", verdict.VOUCHER) if each.value.startswith("Real password")]
    if voucher := verdict.voucher_for(password):
        return rows.setting("radcheck", verdict.VOUCHER, voucher)
    return rows.without(vouchers)


def prevailing(rows: Rows, edits: Sequence[Edit], now: datetime, zone: tzinfo, *, is_repair: bool = False) -> Rows:
    """If a group overrides one of the edits, the login stops reading its groups, and gets their other rows as its own.

    That needs no right on the group tables. It would also lift a group's `Auth-Type := Reject`, and widen a group that
    applies only to some requests, so a write leaves those to a repair, which a person sees first.
    """
    found = verdict.judge(rows, now, zone)
    ours = {(edit.item.table, edit.item.attribute.lower()) for edit in edits if not isinstance(edit, Withdraw)}
    given = [(table, it) for table, pairs in (("radcheck", found.control), ("radreply", found.reply)) for it in pairs]
    of_groups = {(table, pair.key) for table, pair in given if pair.is_of_group}
    kept = {pair for _, pair in given}
    is_overridden = ours & of_groups or any((it.table, it.key) in ours and it not in kept for it in rows.own)
    if not is_overridden or found.refusal in ("rejected", "bad_row") or (found.is_conditional and not is_repair):
        return rows
    if found.failed or not rows.memberships:  # After a failed condition, Fall-Through would not be read either.
        return rows
    for table, key in sorted(of_groups - ours):
        rows = rows.without(rows.named(table, key))
        for number, pair in enumerate(pair for its_table, pair in given if (its_table, pair.key) == (table, key)):
            rows = rows.adding(table, pair.attribute, pair.value, "+=" if number else ":=")
    return rows.setting("radreply", "Fall-Through", "No")


def repaired(rows: Rows, wanted: Wanted, now: datetime, zone: tzinfo) -> Rows:
    """Removes what is in the way, one thing at a time, since each can hide the next."""
    edits = attributes.edits(wanted.entitlement, wanted.written)
    rows, may_log_in = edited(rows, edits), wanted.entitlement.next_login == "accept"
    if wanted.password and rows.has_other_password(wanted.password):
        rows = with_password(rows, wanted.password)
    while (mended := _without_obstacle(rows, wanted, now, zone, may_log_in)) != rows:
        rows = mended
    return prevailing(rows, edits, now, zone, is_repair=True)


def _without_obstacle(rows: Rows, wanted: Wanted, now: datetime, zone: tzinfo, may_log_in: bool) -> Rows:
    found = verdict.judge(rows, now, zone)
    if not may_log_in:
        # A condition that fails hides all the user's rows, the cut-off among them, and a group may then let them in.
        return rows.without([found.failed]) if found.accepted and found.failed else rows
    culprit = found.culprit or found.failed
    is_own_password = culprit and not culprit.is_of_group and PASSWORDS.fullmatch(culprit.key)
    if found.refusal == "no_password" or (found.refusal == "scrambled" and is_own_password):
        return with_password(rows, wanted.password) if wanted.password else rows
    if culprit and is_own_password:  # It has the wrong operator.
        return rows.without([culprit]).adding(culprit.table, culprit.attribute, culprit.value)
    if found.refusal == "stale_session":
        return replace(rows, stale_sessions=())
    if not culprit:
        return rows
    return rows.without([culprit, *(each for each in rows.memberships if culprit in rows.groups.get(each.group, ()))])
