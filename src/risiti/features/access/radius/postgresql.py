"""The backend for FreeRADIUS on PostgreSQL."""

from risiti.engine import Engine
from risiti.features.access import databases
from risiti.features.access.backend import ReadLatest
from risiti.features.access.model import Entitlement, Session
from risiti.features.access.radius import attributes, stock
from risiti.features.access.radius.coa import CoaSessions
from risiti.infra.db import Row


class FreeRadiusOnPostgresql(CoaSessions):
    """Each call has its own connection, so none of the tenant's is held while a router is slow to answer."""

    def __init__(self, engine: Engine, database: Row) -> None:
        super().__init__(engine, database["tenant_id"])
        self._database = database

    async def write_login(self, login: str, read_latest: ReadLatest) -> tuple[Entitlement, list[Session]]:
        async with databases.opened(self._engine, self._database) as radius:
            async with stock.holding(radius, login):
                entitlement, old = await read_latest()
                for edit in attributes.edits(entitlement, old):
                    match edit:
                        case attributes.Put(item, value):
                            await stock.put(radius, login, item, value)
                        case attributes.Withdraw(item, ours):
                            await stock.withdraw(radius, login, item, ours)
            return entitlement, await stock.sessions(radius, login)

    async def set_password(self, login: str, password: str) -> None:
        async with databases.opened(self._engine, self._database) as radius, stock.holding(radius, login):
            await stock.replace_password(radius, login, password)

    async def find_session(self, login: str, key: int | str) -> Session | None:
        async with databases.opened(self._engine, self._database) as radius:
            return await stock.session(radius, login, int(key))
