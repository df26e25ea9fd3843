-- Messages and bills follow a subscription's end and its sum due.

-- The next period's price less the credit, as of the subscription's last update. A change is an event.
ALTER TABLE subscriptions ADD due_minor bigint NOT NULL DEFAULT 0 CHECK (due_minor >= 0);
UPDATE subscriptions SET due_minor = greatest(plans.amount_minor - coalesce((
    SELECT balance_minor FROM credit_of(subscriptions.tenant_id, customer_id) AS credit
    WHERE credit.currency = plans.currency), 0), 0)
FROM plans WHERE (plans.tenant_id, plans.id) = (subscriptions.tenant_id, coalesce(next_plan_id, plan_id));

-- With `paid_until`, these record what a message says of a subscription, so that it can be compared with what holds.
ALTER TABLE messages
    ADD subscription_id text,
    ADD due_minor       bigint,
    ADD can_wait        boolean NOT NULL DEFAULT false,  -- it is not sent at night
    ADD FOREIGN KEY (tenant_id, subscription_id) REFERENCES subscriptions,
    DROP CONSTRAINT messages_kind_check,
    ADD CHECK (kind IN ('receipt', 'reminder', 'expiry', 'update', 'alert'));

-- Earlier messages said what their events say. A reminder's `once` is the id of its event.
UPDATE messages SET subscription_id = about_id, (due_minor, can_wait) = (
    SELECT max((data ->> 'due_minor')::bigint), coalesce(bool_or(type = 'subscription.reminder'), false)
    FROM events WHERE (events.tenant_id, events.id) = (messages.tenant_id, once))
WHERE kind IN ('reminder', 'expiry');

UPDATE messages SET subscription_id = data ->> 'subscription',
    paid_until = CASE WHEN (data ->> 'periods')::integer > 0 THEN (data ->> 'paid_until')::timestamptz END,
    due_minor = nullif((data ->> 'due_minor')::bigint, 0)
FROM events
WHERE kind = 'receipt' AND (events.tenant_id, subject_id, type) = (messages.tenant_id, about_id, 'receipt.settled')
  AND data ->> 'customer' = customer_id AND ((data ->> 'periods')::integer > 0 OR (data ->> 'due_minor')::bigint > 0);

CREATE INDEX messages_by_subscription ON messages (tenant_id, subscription_id) WHERE subscription_id IS NOT NULL;

UPDATE listeners SET types = ARRAY(
    SELECT 'subscription.' || what FROM unnest(string_to_array(
        'created changed extended shortened reminder overdue expired suspended resumed cancelled '
        'cut_off access_changed corrected due_changed', ' ')) AS what)
WHERE kind = 'message.reminder';

-- A suspended subscriber used to get the plain receipt, so a tenant that turned that off gets none in its place.
INSERT INTO message_templates (tenant_id, name, enabled)
SELECT tenant_id, 'receipt_suspended', false FROM message_templates WHERE name = 'receipt' AND NOT enabled;

CREATE TABLE automatic_bills (
    tenant_id       text NOT NULL,
    subscription_id text NOT NULL,
    enabled         boolean NOT NULL,
    connection_id   text NOT NULL,
    days_before     integer NOT NULL,
    title           text,
    wake_at         timestamptz,  -- when the timer that was set last rings
    PRIMARY KEY (tenant_id, subscription_id),
    FOREIGN KEY (tenant_id, subscription_id) REFERENCES subscriptions,
    FOREIGN KEY (tenant_id, connection_id) REFERENCES connections
);

-- The order that a bill made for a subscription's coming end. The primary key is why there are never two.
CREATE TABLE renewal_orders (
    tenant_id       text NOT NULL,
    subscription_id text NOT NULL,
    order_id        text NOT NULL,
    end_date        date NOT NULL,    -- the subscription's end and sum due when the order was made
    due_minor       bigint NOT NULL,
    PRIMARY KEY (tenant_id, subscription_id),
    FOREIGN KEY (tenant_id, subscription_id) REFERENCES subscriptions,
    FOREIGN KEY (tenant_id, order_id) REFERENCES orders
);
