"""Each table has one owner, and only its owner writes it. Others call the owner's functions.

This reads the source. It finds SQL in strings, and calls of the helpers that write the table that they are given.
"""

import ast
import re
from pathlib import Path

import pytest

import risiti
from risiti.features.operations import catalogue

SOURCE = Path(risiti.__file__).parent

TABLES = {
    "books/store/": (
        "customers entries listed_payments notices orders payers payments payouts receipt_keys receipts reviews "
        "try_references settlements tallies"
    ),
    "features/access/": (
        "kept_logins login_findings login_repairs radius_databases radius_logins routers "
        "mikrotik_routers mikrotik_secrets walled_gardens"
    ),
    "features/balances/": "balance_adjustments balance_readings balance_watches",
    "features/bills/": "automatic_bills bill_acknowledgements bills renewal_orders",
    "features/imports/": "uploads",
    "features/messages/": "alert_contacts alerts channels message_templates messages",
    "features/operations/": "lost_secrets request_counts service",
    "features/payments/": "pay_links pay_pages",
    "features/payouts/": "bank_lists payout_limits",
    "features/reconciliation/": "gap_pulls lookups mappings pull_cursors reports sightings",
    "features/subscribers/": "bulk_action_lines bulk_actions",
    "features/settlements/": "dues",
    "features/reports/": (
        "account_days closed_names closings entry_days ledger_accounts undated_entries undated_sales"
    ),
    "features/subscriptions/": (
        "adjustments cutoffs extensions periods plans quiet_customers subscribing_tenants subscriptions told_receipts"
        " true_times"
    ),
    "features/takeover/": "takeover_logins takeovers",
    "features/trials/": "trials",
    "features/virtual_accounts/": "virtual_accounts",
    "features/webhooks/": "endpoints",
    "idempotency/": "risiti_idempotency_keys",
    "infra/": "audit migrations",
    "outbox/": "clock events jobs listeners",
    "tenants/": (
        "api_keys breakers connections evidence installation operators provider_tokens second_factors sessions staff "
        "tenants throttles trial_exchanges"
    ),
}
OWNERS = {table: owner for owner, tables in TABLES.items() for table in tables.split()}

ANY = "a table that is named at run time"
EXCEPTIONS = {
    # These two write them in the same statement as the changes that they record.
    "books/store/save.py": {"audit", "dues", "undated_entries"},
    "features/subscriptions/store.py": {"undated_sales"},
    "features/operations/backups.py": {"installation"},
    "features/operations/pruning.py": {ANY, "jobs"},
}
# A name that is known only at run time cannot be checked, so each file that has one is listed.
NAMES_TABLES_AT_RUN_TIME = {
    "books/store/save.py",  # From its map of the books' own.
    "features/subscriptions/store.py",  # Subscriptions and periods.
    "infra/db/rows.py",  # The helpers, whose callers are checked.
    "outbox/rewinding.py",  # More such helpers.
    "tenants/sealed.py",  # Sealed columns, when the secret key changes.
}
# These write another database, or play the part of a fault.
NOT_CHECKED = ("features/access/radius/stock.py", "testing/")

TABLE_ARGUMENT = {"Insert": 0, "insert_all": 1, "update_all": 1, "end_waits": 1, "move_expiries": 1, "move_dates": 1}
WRITE = re.compile(r"\b(?:INSERT\s+INTO|DELETE\s+FROM|MERGE\s+INTO|TRUNCATE|UPDATE)\s+([a-z_]+\b|\{)")
READS_JOBS = re.compile(r"\b(?:FROM|JOIN)\s+jobs\b")
# They show jobs to people, count them, check them or prune them. None decides what happens to money or to a customer.
MAY_READ_JOBS = {
    "features/webhooks/deliveries.py",
    "features/operations/health.py",
    "features/operations/metrics.py",
    "features/operations/pruning.py",
    "features/reports/tasks.py",
    "features/reports/history.py",
    "features/reports/timeline.py",
    "features/subscriptions/attention.py",
    "features/subscriptions/invariants.py",
}


def sources():
    files = {path.relative_to(SOURCE).as_posix(): path for path in SOURCE.rglob("*.py")}
    return {name: path.read_text() for name, path in files.items() if not name.startswith(NOT_CHECKED)}


def tables_written(source):
    found = {ANY if table == "{" else table for table in WRITE.findall(source)}
    for call in (node for node in ast.walk(ast.parse(source)) if isinstance(node, ast.Call)):
        position = TABLE_ARGUMENT.get(ast.unparse(call.func).rpartition(".")[2])
        if position is not None:
            table = call.args[position]
            found.add(table.value if isinstance(table, ast.Constant) else ANY)
    return found


def may_write(file, table):
    if table in EXCEPTIONS.get(file, ()):
        return True
    return file in NAMES_TABLES_AT_RUN_TIME if table == ANY else table in OWNERS and file.startswith(OWNERS[table])


def test_only_its_owner_writes_a_table():
    writes = [(file, table) for file, source in sources().items() for table in tables_written(source)]
    assert ("books/store/save.py", "entries") in writes
    assert [f"{file} writes {table}" for file, table in writes if not may_write(file, table)] == []


async def test_every_table_has_an_owner(world):
    assert set(await catalogue.tables(world.db)) == set(OWNERS)


def test_only_the_outbox_decides_from_the_jobs_table():
    readers = {file for file, source in sources().items() if READS_JOBS.search(source)}
    assert {file for file in readers if not file.startswith("outbox/")} == MAY_READ_JOBS


@pytest.mark.parametrize(
    ("code", "tables"),
    [
        ('tx.execute("""UPDATE\n    subscriptions SET status = $1""")', {"subscriptions"}),
        ('tx.execute("WITH gone AS (DELETE FROM jobs) INSERT INTO audit SELECT")', {"jobs", "audit"}),
        ('tx.execute(f"UPDATE {table} SET status = $1")', {ANY}),
        ('db.insert_all(tx, "entries", rows), Insert(table, rows)', {"entries", ANY}),
        ('tx.fetch("SELECT FROM orders FOR NO KEY UPDATE OF orders SKIP LOCKED")', set()),
        ('tx.execute("INSERT INTO plans VALUES ($1) ON CONFLICT (id) DO UPDATE SET name = $2")', {"plans"}),
    ],
)
def test_each_way_to_write_is_found_and_a_lock_is_not(code, tables):
    assert tables_written(code) == tables
