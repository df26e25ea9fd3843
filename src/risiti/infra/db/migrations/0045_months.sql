-- The day on which each entry counts, each account's balance by day, and closed months.

-- A commit appends what it wrote to these two queues, and waits for nobody. Dating empties them.
CREATE TABLE undated_entries (
    tenant_id text NOT NULL,
    entry_id  text NOT NULL,
    PRIMARY KEY (tenant_id, entry_id)
);

-- A period that changes is taken out as it was, with negative sums, and put in as it is.
CREATE TABLE undated_sales (
    tenant_id    text NOT NULL,
    id           bigint GENERATED ALWAYS AS IDENTITY,
    plan_id      text NOT NULL,
    currency     text NOT NULL,
    sold_minor   bigint NOT NULL,  -- what the ledger's `service` account got
    earned_minor bigint NOT NULL,  -- what is earned between the two times
    starts_at    timestamptz NOT NULL,
    ends_at      timestamptz NOT NULL,
    created_at   timestamptz NOT NULL,
    PRIMARY KEY (tenant_id, id)
);

-- One for each entry. It keeps the facts that reports need and that can change on a receipt.
CREATE TABLE entry_days (
    tenant_id          text NOT NULL,
    entry_id           text NOT NULL,
    day                date NOT NULL,
    late_for           date CHECK (late_for < day),  -- the day that it would have had, if that was closed
    connection_id      text,
    number             text,  -- of its receipt or settlement; closing brings it up to date for the last time
    debit_customer_id  text,  -- whose credit or order that account is
    credit_customer_id text,
    PRIMARY KEY (tenant_id, entry_id)
);
-- The first predicate is always true. It keeps a look-up by entry, planned for a young table, off this index.
CREATE INDEX entry_days_by_day ON entry_days (tenant_id, day, entry_id) WHERE day IS NOT NULL;
CREATE INDEX entry_days_from_customer ON entry_days (tenant_id, debit_customer_id, day) WHERE debit_customer_id IS NOT NULL;
CREATE INDEX entry_days_to_customer ON entry_days (tenant_id, credit_customer_id, day) WHERE credit_customer_id IS NOT NULL;
CREATE TRIGGER append_only BEFORE UPDATE OF day OR DELETE OR TRUNCATE ON entry_days EXECUTE FUNCTION refuse_change();

-- The general book has one account for all customers, and one for all orders.
-- A plan's account is credited with what was sold, and debited with what is earned.
CREATE TABLE ledger_accounts (
    tenant_id text NOT NULL,
    book      text NOT NULL CHECK (book IN ('general', 'customers', 'plans')),
    account   text NOT NULL,
    currency  text NOT NULL,
    PRIMARY KEY (tenant_id, book, account, currency)
);

-- A row for each day on which an account moved. So its balance on any day is one row, however long its history.
CREATE TABLE account_days (
    tenant_id      text NOT NULL,
    account        text NOT NULL,
    currency       text NOT NULL,
    day            date NOT NULL,
    debit_minor    numeric NOT NULL,  -- on that day
    credit_minor   numeric NOT NULL,
    debited_minor  numeric NOT NULL,  -- up to the end of that day
    credited_minor numeric NOT NULL,
    PRIMARY KEY (tenant_id, account, currency, day)
);

-- Each closes all the days before `open_from`.
CREATE TABLE closings (
    tenant_id  text NOT NULL REFERENCES tenants,
    open_from  date NOT NULL CHECK (extract(day FROM open_from) = 1),
    actor      text NOT NULL,
    reason     text,           -- why it was closed in spite of its blockers
    blockers   json NOT NULL,
    created_at timestamptz NOT NULL,
    PRIMARY KEY (tenant_id, open_from)
);
CREATE TRIGGER append_only BEFORE UPDATE OR DELETE OR TRUNCATE ON closings EXECUTE FUNCTION refuse_change();

-- What a customer, plan or connection was called at a closing, if that differs from the closing before.
CREATE TABLE closed_names (
    tenant_id      text NOT NULL,
    id             text NOT NULL,
    open_from      date NOT NULL,
    name           text NOT NULL,
    account_number text,
    PRIMARY KEY (tenant_id, id, open_from)
);
CREATE TRIGGER append_only BEFORE UPDATE OR DELETE OR TRUNCATE ON closed_names EXECUTE FUNCTION refuse_change();

-- The event of a purchase shows which plan the subscription had then.
ALTER TABLE periods ADD plan_id text;
UPDATE periods SET plan_id = coalesce((
        SELECT coalesce(data ->> 'next_plan', data ->> 'plan') FROM events
        WHERE (events.tenant_id, subject_id) = (periods.tenant_id, subscription_id)
          AND type = 'subscription.extended' AND events.created_at = periods.created_at LIMIT 1), subscriptions.plan_id)
FROM subscriptions WHERE (subscriptions.tenant_id, subscriptions.id) = (periods.tenant_id, subscription_id);
ALTER TABLE periods ALTER plan_id SET NOT NULL;

INSERT INTO undated_entries SELECT tenant_id, id FROM entries;

-- The entries say what was sold and returned, and when. Each is of the plan of the period that fits it best.
INSERT INTO undated_sales (tenant_id, plan_id, currency, sold_minor, earned_minor, starts_at, ends_at, created_at)
SELECT tenant_id, plan_id, currency, CASE credit WHEN 'service' THEN amount_minor ELSE -amount_minor END, 0,
       created_at, created_at, created_at
FROM entries, LATERAL (
    SELECT plan_id FROM periods WHERE (periods.tenant_id, subscription_id) = (entries.tenant_id, cause_id)
    ORDER BY CASE credit WHEN 'service' THEN periods.created_at = entries.created_at
                         ELSE periods.created_at <= entries.created_at AND returned_minor IS NOT NULL END DESC,
             (returned_minor = entries.amount_minor AND debit = 'service') IS TRUE DESC, periods.created_at DESC
    LIMIT 1) AS period
WHERE 'service' IN (debit, credit);

-- The periods say what is earned. Of one that was taken back, that is the part that had been used.
INSERT INTO undated_sales (tenant_id, plan_id, currency, sold_minor, earned_minor, starts_at, ends_at, created_at)
SELECT tenant_id, plan_id, currency, 0, kept_minor,
       starts_at, starts_at + (ends_at - starts_at) * (kept_minor::float / amount_minor), created_at
FROM periods, LATERAL (SELECT amount_minor - coalesce(returned_minor, 0)) AS kept(kept_minor) WHERE kept_minor > 0;

-- For the days of a month that were reconciled. The predicate keeps other queries off it.
CREATE INDEX reports_by_time ON reports (tenant_id, connection_id, created_at) WHERE created_at IS NOT NULL;
