"""PostgreSQL: the pool, set-based writes, paging, migrations and the embedded server."""

from risiti.errors import Overtaken
from risiti.infra.db.group_commit import GroupCommit
from risiti.infra.db.lookups import Lookup, by, look_up
from risiti.infra.db.pages import Page, Paging, one, page
from risiti.infra.db.pool import Database, DatabaseDown, Notification, Row, Sql, lock_id
from risiti.infra.db.request import Enclosed, RequestTransaction, shared
from risiti.infra.db.rows import Insert, columns, insert_all, insert_together, row_as, unnested, update_all

__all__ = [
    "Database",
    "DatabaseDown",
    "Enclosed",
    "GroupCommit",
    "Insert",
    "Lookup",
    "Notification",
    "Overtaken",
    "Page",
    "Paging",
    "RequestTransaction",
    "Row",
    "Sql",
    "by",
    "columns",
    "insert_all",
    "insert_together",
    "lock_id",
    "look_up",
    "one",
    "page",
    "row_as",
    "shared",
    "unnested",
    "update_all",
]
