"""Whether a failover of the database could lose anything, or could happen at all."""

from risiti.engine import Engine
from risiti.errors import SetupError
from risiti.infra.logs import log

# A user with no privileges sees a row for each standby, though not what is in it.
COUNT = "SELECT count(*) FROM pg_stat_replication"
COMMITS_WAIT = """SELECT (current_setting('synchronous_standby_names') <> ''
    AND current_setting('synchronous_commit') NOT IN ('off', 'local'))::int"""


async def check(engine: Engine) -> None:
    """For a node that is starting. A mistake here would otherwise show only at the failover."""
    db = engine.db
    if await db.fetchval("SELECT pg_is_in_recovery()"):
        raise SetupError("RISITI_DATABASE_URL names a standby. Name the primary, or every server.")
    for host, why in (await db.hosts_out_of_reach()).items():
        log.warning("database_host_out_of_reach", host=host, said=why)
    if await db.fetchval(COUNT) and not await db.fetchval(COMMITS_WAIT):
        log.warning(
            "standby_not_synchronous",
            said="Commits wait for no standby. Promoting one can lose acknowledged payments, and pay a payout twice.",
        )
