"""Books that live in a few lists, for testing the rules with no database."""

import itertools
from collections import Counter
from contextlib import contextmanager
from datetime import UTC, datetime, timedelta

from risiti.books.model import ConnectionTerms
from risiti.books.rules import decide, planning
from risiti.books.rules.accounts import Account
from risiti.books.rules.unit_of_work import ROW_KINDS, UnitOfWork
from risiti.infra.audit import Actor
from risiti.rails.networks import NETWORKS

START = datetime(2026, 3, 2, 9, tzinfo=UTC)
ACTOR = Actor("ten_1", "test")


class MemoryBooks:
    def __init__(self, *connection_ids):
        opened = START - timedelta(days=30)
        self.terms = [ConnectionTerms(id, id, id, False, opened, False, opened) for id in connection_ids]
        self.now, self.rows, self.keys, self.entries, self.events = START, [], [], [], []
        self._numbers = itertools.count(1)

    @contextmanager
    def open(self, plan):
        """Every row is loaded, but a look-up still raises unless the plan asks for what it looks for."""
        unit = UnitOfWork(ACTOR, plan, self.now, lambda prefix: f"{prefix}_{next(self._numbers):06}", NETWORKS)
        for terms in self.terms:
            unit.track_terms(terms)
        for row in self.rows:
            unit.track(row)
        unit.note_asked_for(row.id for row in self.rows)
        for key in self.keys:
            unit.track_key(key)
        for entry in self.entries:
            for id in filter(None, (entry.receipt_id, entry.cause_id)):
                unit.track_entry(id, Account.parse(entry.debit), Account.parse(entry.credit), entry.amount_minor)
        with unit.step_by(ACTOR):
            yield unit
        writes = unit.writes
        self.rows += [row for kind in ROW_KINDS for row in writes.rows.new(kind)]
        self.keys = [key for key in self.keys if key not in writes.released_keys] + writes.new_keys
        self.entries += writes.entries
        self.events += writes.events

    def record(self, *notices):
        with self.open(planning.for_notices(notices, self.now)) as unit:
            return [decide.apply(unit, received) for received in notices]

    def all(self, kind):
        return [row for row in self.rows if type(row) is kind]

    def balances(self):
        """Credits less debits, by account, leaving out those that come to nothing."""
        sums = Counter()
        for entry in self.entries:
            sums[entry.credit] += entry.amount_minor
            sums[entry.debit] -= entry.amount_minor
        return {account: minor for account, minor in sums.items() if minor}
