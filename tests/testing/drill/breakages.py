"""Ways to break the engine. Each runs in the drill's process, before the engine's are forked from it."""

import asyncio
import secrets
from contextlib import suppress
from dataclasses import replace
from datetime import timedelta
from pathlib import Path

from risiti import outbox
from risiti.books.rules import allocation, decide, owners, planning, receipts
from risiti.features.intake import intake
from risiti.features.messages import sending
from risiti.features.payments import failover
from risiti.features.payouts import payouts, send
from risiti.features.reconciliation import gaps
from risiti.idempotency import IdempotencyMiddleware
from risiti.infra.audit import Actor
from risiti.outbox import jobs, leases
from risiti.rails.calls import ProviderError, turned_away
from risiti.rails.mpesa import stk
from risiti.rails.notice import Failure
from risiti.rails.registry import RAILS
from risiti.tenants import initiators
from risiti.testing.drill import faults, recovery
from risiti.testing.drill.faults import Faults


def no_account_matching():
    """All money that comes unasked goes to review."""
    owners._by_reference_or_payer = lambda *_: owners.Owner()


def no_payout_is_sent():
    """Each is marked as about to be sent, and so stays unknown."""

    async def only_mark(engine, _connection, payout):
        await payouts.about_to_send(engine.books, Actor.engine(payout.tenant_id), payout)

    send._send = only_mark
    send._MOST_SENDS, recovery.ASKING_SECONDS = 1, 0  # Or the drill would wait minutes for resends and queries.


def a_job_crashes():
    """One that only looks for lost callbacks, so that no other figure shows it."""

    async def divide(*_):
        return 1 / 0

    gaps.find = divide


def monnifys_payouts_fail():
    """Nobody asks the provider."""
    really_send = send._send

    async def refuse(engine, connection, payout):
        if connection.provider != "monnify":
            return await really_send(engine, connection, payout)
        failure = Failure("decline", "no", "No.")
        return await payouts.refuse(engine.books, Actor.engine(payout.tenant_id), payout.id, failure, after_sends=0)

    send._send = refuse


def pawapay_is_never_asked():
    """So a payout whose callback is lost stays unknown."""

    async def nothing(*_):
        return []

    RAILS["pawapay"].query_payout = nothing


def deposits_leak_between_tenants():
    """A server books every paybill deposit for the tenant that had the first."""
    received, first = intake._received, []

    def for_the_first(connection, webhook, notice):
        if connection.provider == "mpesa" and b'"BillRefNumber": "AC' in webhook.body:
            first[:] = first or [connection]
            connection = first[0]
        return received(connection, webhook, notice)

    intake._received = for_the_first


def a_stale_worker_ends_its_jobs():
    """Nothing in `leases.py` matches the attempt."""
    renew, end = leases.renew, leases.end

    async def renew_any(db, running, until):
        await renew(db, [await _as_it_is_now(db, job) for job in running], until)

    async def end_any(db, endings, now):
        await end(db, [replace(each, job=await _as_it_is_now(db, each.job)) for each in endings], now)

    leases.renew, leases.end = renew_any, end_any


def a_stale_worker_commits():
    """Nor does `finish`."""
    finish_all = jobs.finish_all

    async def finish_any(tx, finished, *more):
        await finish_all(tx, [await _as_it_is_now(tx, job) for job in finished], *more)

    jobs.finish_all = outbox.finish_all = finish_any


def no_lease_is_required():
    sending.require_lease = lambda *_: asyncio.sleep(0)


async def _as_it_is_now(db, job):
    query = "SELECT attempt FROM jobs WHERE tenant_id = $1 AND id = $2"
    return replace(job, attempt=await db.fetchval(query, job.tenant_id, job.id))


def the_wrong_customer_is_credited():
    """Two account numbers are taken for each other."""
    swapped = {"AC000001": "AC000003", "AC000003": "AC000001"}
    named, plan = owners._named, planning.for_notices

    def plan_for_both(*args):
        planned = plan(*args)
        planned.references.update(swapped)
        return planned

    owners._named = lambda unit, reference: named(unit, swapped.get(reference, reference))
    planning.for_notices = plan_for_both


def no_receipt_keys():
    """A provider's receipt claims no key, so that neither the code nor the schema knows it again."""
    claim = receipts._claim_keys
    receipts._claim_keys = lambda unit, receipt, money: receipt.route == "staff" and claim(unit, receipt, money)


def a_frozen_worker_still_sends():
    """It sends what it read before it was frozen. Two files put the freeze between the reading and the sending.

    However slow the machine, it goes on only once another worker has taken its job over and sent that payout.
    """
    fenced, prepare, catch = payouts.about_to_send, send.transfer_of, Faults._catch_worker_sending
    hold, held, stale = Path("hold"), Path("held"), set()
    renew, wait_to_send = leases.renew, initiators.wait_to_send

    async def unfenced(*args):
        await fenced(*args)
        return True

    async def prepare_when_let_go(engine, payout):
        if hold.exists() and "till" in (payout.destination or ()) and not payout.sends:
            stale.add(payout.id)
            held.touch()
            while hold.exists() or not (await payouts.get(engine.db, payout.tenant_id, payout.id)).sends:
                await asyncio.sleep(0.02)
        return await prepare(engine, payout)

    async def renew_the_others(db, jobs, until):
        await renew(db, [job for job in jobs if job.subject_id not in stale], until)

    async def wait_unless_stale(*args):
        if not stale:
            await wait_to_send(*args)

    async def catch_held(part):
        hold.touch()
        await catch(part)
        while not held.exists():
            await asyncio.sleep(0.02)
        asyncio.get_running_loop().call_later(0.5, hold.unlink)
        asyncio.get_running_loop().call_later(1, held.unlink)

    payouts.about_to_send, send.transfer_of, Faults._catch_worker_sending = unfenced, prepare_when_let_go, catch_held
    leases.renew, initiators.wait_to_send = renew_the_others, wait_unless_stale
    del faults._SPELLS["is down"]  # Or one of the two sends might not arrive.


def payouts_in_doubt_are_resent():
    """Even where the provider pays a repeat."""
    RAILS["mpesa"].deduplicates = lambda *_: True
    send._RESEND_AFTER = timedelta(0)


def no_idempotency_keys():
    """The server does not know the clerk's second click for a repeat."""
    handle = IdempotencyMiddleware.__call__

    async def under_a_new_key(self, scope, receive, send):
        if scope.get("path") in ("/v1/receipts", "/v1/adjustments"):
            others = [header for header in scope["headers"] if header[0] != b"idempotency-key"]
            scope["headers"] = [*others, (b"idempotency-key", secrets.token_hex(8).encode())]
        await handle(self, scope, receive, send)

    IdempotencyMiddleware.__call__ = under_a_new_key


def no_fees():
    receipts.learn_fee = lambda *_: None


def no_failover():
    """A payment fails at its first connection, although that provider surely did nothing."""
    failover.lets_it_move = lambda *_, **__: False


def failover_in_doubt():
    """A prompt is held up on its way, and the rail takes that to mean that nothing was done.

    It arrives after the payment has moved on: one that was paid sooner would rightly stay where it is.
    """
    push, on_their_way = stk.push, []

    async def push_late(daraja, attempt):
        await asyncio.sleep(0.3)
        with suppress(ProviderError):
            await push(daraja, attempt)

    async def push_and_deny_it(daraja, attempt):
        on_their_way.append(asyncio.create_task(push_late(daraja, attempt)))
        raise turned_away("no_answer", None)

    stk.push = push_and_deny_it


def no_prompt_reaches_tuma():
    """They fail as if it were down."""

    async def turn_away(*_):
        raise turned_away("no_answer", None)

    RAILS["tuma"].collect = turn_away


def nothing_is_kept():
    """Notices are not stored, and money gets no entry."""
    decide._store_notice = allocation.place = lambda *_, **__: None
