-- When money that has no receipt moved, such as a settlement's. Reports count the entry on that day.
ALTER TABLE entries ADD moved_at timestamptz;
