-- When a process was last able to book a notice, by the database's clock. A gap is an outage.
CREATE TABLE service (
    only_row  boolean PRIMARY KEY DEFAULT true CHECK (only_row),
    served_at timestamptz NOT NULL
);
