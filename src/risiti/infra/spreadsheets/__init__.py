"""The one reader of tables as people save them: CSV, XLSX and XLS. It blocks, so call it in a thread."""

from risiti.infra.spreadsheets.cells import keyword
from risiti.infra.spreadsheets.dates import DateOrder, Dates, When
from risiti.infra.spreadsheets.limits import MAX_BYTES, BadFile, check_size
from risiti.infra.spreadsheets.table import Layout, Row, Table, headings_of

__all__ = [
    "MAX_BYTES",
    "BadFile",
    "DateOrder",
    "Dates",
    "Layout",
    "Row",
    "Table",
    "When",
    "check_size",
    "headings_of",
    "keyword",
]
