"""The rules for cutting off and restoring, with no database and no network."""

import random
from dataclasses import replace
from datetime import UTC, datetime, timedelta

import pytest

from risiti.features.access import rules
from risiti.features.access.model import MARGIN, Entitlement, Router, Session
from risiti.features.access.radius.attributes import ADDRESS_LIST, EXPIRATION, RATE_LIMIT, Put, Withdraw, edits

NOW, DAY = datetime(2026, 3, 1, tzinfo=UTC), timedelta(days=1)
PAID = Entitlement(True, "sub_1", paid=True, until=NOW + 30 * DAY, rate_limit="5000k/10000k")
EXPIRED = replace(PAID, may_log_in=False, paid=False, until=NOW)
PLAIN, COA = Router("rtr_plain", "Plain", updates_sessions=False), Router("rtr_coa", "CoA", updates_sessions=True)
ROUTERS = {"192.0.2.1": PLAIN, "192.0.2.2": COA}


def written(entitlement, old=None, at=NOW):
    return rules.record("ten_1", "amina", "sub_1", old, entitlement, at)


def changes(old, entitlement, started_at=NOW - DAY):
    """For one session on each router, and one on a router that Risiti does not know."""
    sessions = [Session(nas, "81a0", nas, None, started_at) for nas in (*ROUTERS, "192.0.2.99")]
    return {each.router_id: each.reason for each in rules.session_changes(old, entitlement, sessions, ROUTERS)}


def test_taking_over_a_paid_login_disturbs_no_session():
    assert changes(None, PAID) == {}


@pytest.mark.parametrize("old", [None, written(PAID), written(EXPIRED)])
def test_a_cut_off_reaches_every_known_router_however_often_it_is_written(old):
    assert changes(old, EXPIRED) == {PLAIN.id: "cut_off", COA.id: "cut_off"}


def test_a_new_speed_reaches_every_known_router():
    assert changes(written(PAID), replace(PAID, rate_limit="1k/1k")) == {PLAIN.id: "speed", COA.id: "speed"}


def test_restoring_disconnects_only_a_session_that_opened_while_the_login_was_shut():
    assert changes(written(EXPIRED), PAID, started_at=NOW - DAY) == {COA.id: "restored"}
    assert changes(written(EXPIRED), PAID, started_at=NOW) == {PLAIN.id: "restored", COA.id: "restored"}


def test_small_extensions_are_sent_once_they_add_up_to_more_than_the_margin():
    once, twice = (replace(PAID, until=PAID.until + times * 0.6 * MARGIN) for times in (1, 2))
    assert changes(written(PAID), once) == {}
    assert changes(written(once, written(PAID)), twice) == {COA.id: "renewed"}


def test_the_wait_is_owed_only_to_the_subscription_that_paid_while_its_login_was_shut():
    shut, late = written(EXPIRED), replace(PAID, late_since=NOW + DAY)
    assert rules.kept_waiting_since(shut, late) == NOW + DAY
    assert rules.kept_waiting_since(shut, replace(late, may_log_in=False)) == NOW + DAY
    assert rules.kept_waiting_since(shut, replace(late, subscription_id="sub_2")) is None
    assert rules.kept_waiting_since(written(PAID), late) is None
    assert rules.kept_waiting_since(written(EXPIRED, at=NOW + 2 * DAY), late) is None


def test_a_payment_stops_a_cut_off_that_is_queued_or_being_sent():
    assert rules.is_overtaken("cut_off", PAID) and rules.is_outdated(EXPIRED, PAID)
    assert not rules.is_overtaken("cut_off", EXPIRED)
    assert not rules.is_outdated(PAID, replace(PAID, until=PAID.until + DAY))


@pytest.mark.parametrize(
    ("reason", "entitlement", "by_plain", "by_coa"),
    [
        ("cut_off", EXPIRED, "end", "end"),
        ("restored", PAID, "end", "update"),
        ("restored", replace(PAID, rate_limit=None, until=None), "end", None),
        ("speed", PAID, "end", "update"),
        ("speed", replace(PAID, rate_limit=None), "end", "end"),
        ("renewed", PAID, None, "update"),
    ],
)
def test_a_session_is_updated_where_it_can_be_and_otherwise_ended(reason, entitlement, by_plain, by_coa):
    assert [rules.request_for(reason, entitlement, router) for router in (PLAIN, COA)] == [by_plain, by_coa]


def test_an_unpaid_login_loses_only_what_risiti_wrote_while_cut_offs_are_off():
    unpaid, expiration = Entitlement(True, "sub_1"), str(int((PAID.until + MARGIN).timestamp()))
    no_garden = Withdraw(ADDRESS_LIST, ["risiti-unpaid"])
    assert edits(PAID, None) == [Put(EXPIRATION, expiration), no_garden, Put(RATE_LIMIT, PAID.rate_limit)]
    assert edits(unpaid, written(PAID)) == [
        Withdraw(EXPIRATION, ["946684800", expiration]),
        no_garden,
        Withdraw(RATE_LIMIT, [PAID.rate_limit]),
    ]


@pytest.mark.parametrize("seed", range(5))
def test_in_any_history_a_repeat_changes_nothing_and_no_session_times_out_while_it_is_paid_for(seed):
    chance, old, now = random.Random(seed), None, NOW
    session_ends = None  # Of a session on the router that takes updates.
    for _ in range(500):
        now += timedelta(minutes=chance.randrange(90))
        entitlement = replace(
            PAID,
            may_log_in=chance.random() < 0.85,
            until=now + timedelta(minutes=chance.randrange(240)),
            rate_limit=chance.choice([PAID.rate_limit] * 5 + [None]),
        )
        if old is None or COA.id in changes(old, entitlement):
            session_ends = entitlement.expiration
        old = written(entitlement, old, now)

        assert written(entitlement, old, now + DAY) == old
        assert bool(old.shut_at) != entitlement.may_log_in
        if entitlement.may_log_in:
            assert changes(old, entitlement) == {}
            assert session_ends >= entitlement.until
