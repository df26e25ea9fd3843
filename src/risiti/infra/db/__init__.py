"""PostgreSQL: the pool, set-based writes, paging, migrations and the embedded server."""

from risiti.errors import Overtaken
from risiti.infra.db.pages import Page, Paging, one, page
from risiti.infra.db.pool import Database, DatabaseDown, Row, Sql, lock_id
from risiti.infra.db.request import Enclosed, RequestTransaction
from risiti.infra.db.rows import Insert, columns, insert_all, insert_together, update_all

__all__ = [
    "Database",
    "DatabaseDown",
    "Enclosed",
    "Insert",
    "Overtaken",
    "Page",
    "Paging",
    "RequestTransaction",
    "Row",
    "Sql",
    "columns",
    "insert_all",
    "insert_together",
    "lock_id",
    "one",
    "page",
    "update_all",
]
