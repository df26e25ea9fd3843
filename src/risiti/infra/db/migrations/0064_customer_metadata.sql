ALTER TABLE customers ADD metadata json NOT NULL DEFAULT '{}';
