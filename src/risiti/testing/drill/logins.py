"""The ISP's logins, in a RADIUS database of their own, and a router on which those who are let in have a session."""

from collections.abc import Sequence
from datetime import UTC, datetime

from risiti.common.clock import Clock, iso
from risiti.infra.db import embedded
from risiti.testing.drill.business import PLAN_MINOR
from risiti.testing.drill.clock_jump import ClockJump
from risiti.testing.drill.findings import Findings
from risiti.testing.drill.isp import PERIOD, Isp
from risiti.testing.drill.parts import Part, Work
from risiti.testing.sandbox.moved import Moved
from risiti.testing.sandbox.radius_tables import RadiusTables, open_radius_tables
from risiti.testing.sandbox.router import Router, open_router

_FALLBACK_SECONDS = 3600  # `Expiration` is this long after the end.
# The database itself notes each `Expiration`, so that a cut-off shows even if it was undone a moment later.
_HISTORY = """
    CREATE TABLE written (username text, expiration bigint, at timestamptz);
    CREATE FUNCTION note_written() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
        INSERT INTO written VALUES (NEW.username, NEW.value::bigint, clock_timestamp());
        RETURN NULL;
    END $$;
    CREATE TRIGGER note_written AFTER INSERT ON radcheck
        FOR EACH ROW WHEN (NEW.attribute = 'Expiration') EXECUTE FUNCTION note_written();
    CREATE INDEX ON radcheck (username);
    CREATE INDEX ON radacct (username)"""
_PASSWORDS = """
    INSERT INTO radcheck (username, attribute, op, value)
    SELECT login, 'Cleartext-Password', ':=', 'word-' || login FROM unnest($1::text[]) AS login"""
_WITH_PASSWORD = "SELECT username FROM radcheck WHERE attribute = 'Cleartext-Password' AND value LIKE 'word-%'"
_SHUT_OUT = """
    SELECT username FROM radcheck WHERE attribute = 'Expiration' AND value::bigint <= extract(epoch FROM now())"""
_LET_IN_FOR_A_SECOND = """
    SELECT username FROM written GROUP BY 1
    HAVING (array_agg(expiration ORDER BY at DESC))[1] > extract(epoch FROM now())
       AND max(at) < now() - interval '1 s'"""
_CUT_OFF = """
    SELECT username, at, 'shut out' AS how
    FROM (SELECT *, lag(expiration) OVER (PARTITION BY username ORDER BY at) AS before FROM written) AS each
    WHERE expiration <= extract(epoch FROM at) AND before > extract(epoch FROM at)
    UNION ALL SELECT username, acctstoptime, 'disconnected' FROM radacct WHERE acctstoptime IS NOT NULL"""
_RETRIED = "SELECT id FROM jobs WHERE tenant_id = $1 AND kind = 'radius.login' AND attempt > 1"


class Logins(Part):
    _tables: RadiusTables
    _router: Router

    async def prepare(self) -> None:
        isp = self.drill.part(Isp)
        exits, call = self.drill.exits, isp.business.merchant.call
        cluster = exits.enter_context(embedded.running(self.drill.site.folder / "radius"))
        self._tables = await exits.enter_async_context(open_radius_tables(cluster, Clock()))
        await self._tables.pool.execute(_HISTORY)
        await self._tables.pool.execute(_PASSWORDS, [each.account for each in isp.subscribers])
        self._router = await exits.enter_async_context(open_router(self._tables))
        await call("POST", "/v1/subscriptions/cutoffs/confirm", {})
        await call("POST", "/v1/radius_databases", self._tables.form)
        await call("POST", "/v1/routers", self._router.form)

    def next_round(self) -> list[Work]:
        return [self._dial()]

    async def after_faults(self) -> None:
        await self._dial()

    async def audit(self, findings: Findings) -> None:
        isp, jump, pool = self.drill.part(Isp), self.drill.part(ClockJump), self._tables.pool
        money, kept, online, now = isp.money(), isp.kept_minor(), self._online(), datetime.now(UTC).timestamp()
        ends = dict(await pool.fetch("SELECT username, value::bigint FROM radcheck WHERE attribute = 'Expiration'"))
        with_password = {login for (login,) in await pool.fetch(_WITH_PASSWORD)}
        for login, theirs in money.items():
            end, periods = ends.get(login), kept[login] // PLAN_MINOR
            if periods < 1:
                if end is None or end > now:
                    findings.logins_wrong.add(f"{login} is let in, and has not paid")
                elif login in online:
                    findings.logins_wrong.add(f"{login} still has a session, and has not paid")
            elif login not in with_password or (end is not None and end <= now):
                findings.logins_wrong.add(f"{login} is shut out, and has paid")
            elif end is not None:  # With none, cut-offs are paused.
                start = end - _FALLBACK_SECONDS - (periods * PERIOD).total_seconds()
                if not theirs[0].at.timestamp() - 1 <= start <= now + 1:
                    until = iso(datetime.fromtimestamp(end, UTC))
                    findings.logins_wrong.add(f"{login} is let in until {until}, and paid for {periods} periods")
        retried, redialled = len(await self.drill.site.rows(_RETRIED, isp.business.tenant_id)), set[str]()
        for login, at, how in await pool.fetch(_CUT_OFF):
            if _was_left_short(money[login], at):
                self.drill.made[f"ISP's subscriber {how}"] += 1
                continue
            tally = findings.logins_wrong
            if jump.spans(at):
                tally = findings.done_by_wrong_clock
            elif how == "disconnected" and login not in redialled and len(redialled) < retried:
                # A write that is made again cannot tell a session that it let in from one that began while shut out.
                tally = findings.redialled
                redialled.add(login)
            tally.add(f"{login} was {how} at {iso(at)}, and had paid")
        self.drill.made["ISP's session"] = await pool.fetchval("SELECT count(*) FROM radacct")

    def _online(self) -> set[str]:
        return {session["User-Name"] for session in self._router.sessions}

    async def _dial(self) -> None:
        """Whoever is let in connects. A router would ask and account in one step, so this asks again afterwards."""
        pool, online = self._tables.pool, self._online()
        logins = [login for (login,) in await pool.fetch(_LET_IN_FOR_A_SECOND) if login not in online]
        sessions = [await self._router.connect(login) for login in logins]
        shut_out = {login for (login,) in await pool.fetch(_SHUT_OUT)}
        for session in sessions:
            if session["User-Name"] in shut_out and session in self._router.sessions:
                self._router.sessions.remove(session)
                await pool.execute("DELETE FROM radacct WHERE acctsessionid = $1", session["Acct-Session-Id"])


def _was_left_short(money: Sequence[Moved], by: datetime) -> bool:
    """Whether money had gone back by then, and left too little for a period."""
    kept_minor = 0
    for moved in money:
        kept_minor += moved.amount_minor if moved.direction == "in" else -moved.amount_minor
        if moved.direction == "out" and moved.at <= by and kept_minor < PLAN_MINOR:
            return True
    return False
