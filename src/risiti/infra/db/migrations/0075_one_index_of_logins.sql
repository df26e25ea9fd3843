-- concurrently
-- `subscriptions_by_login_in_any_case` serves the same look-ups, and each renewal writes to every index.
DROP INDEX CONCURRENTLY IF EXISTS subscriptions_by_lower_login;
