-- It only rises, so a node that reads less than it has written knows that the database has lost commits.
ALTER TABLE service ADD beats bigint NOT NULL DEFAULT 1;
