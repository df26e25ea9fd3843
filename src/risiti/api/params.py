"""What routes ask for by annotation."""

from typing import Annotated, Any

from fastapi import APIRouter, Depends, Header, Query, Request
from fastapi.security import HTTPBearer
from starlette.requests import HTTPConnection

from risiti.api.problems import Problem
from risiti.db import Paging
from risiti.engine import Engine
from risiti.idempotency import Keyed, fingerprint, parse_key
from risiti.tenants.keys import Caller


class _Documented(HTTPBearer):
    """The gate has checked the key. This puts it in the OpenAPI document."""

    async def __call__(self, request: HTTPConnection) -> Any:
        return request.state.caller


async def _engine(request: Request) -> Any:
    return request.state.engine


async def _paging(
    limit: Annotated[int, Query(ge=1, le=500)] = 100,
    cursor: Annotated[str | None, Query(max_length=100)] = None,
) -> Paging:
    return Paging(limit, cursor)


async def _keyed(
    request: Request,
    _: Annotated[str | None, Header(alias="Idempotency-Key", description="Required.")] = None,
) -> Keyed:
    return Keyed(parse_key(request.headers.getlist("idempotency-key")), fingerprint(await request.body()))


TheEngine = Annotated[Engine, Depends(_engine)]
TheCaller = Annotated[Caller, Depends(_Documented(scheme_name="API key"))]
ThePage = Annotated[Paging, Depends(_paging)]
TheKey = Annotated[Keyed, Depends(_keyed)]
Filter = Annotated[str | None, Query(min_length=1, max_length=200)]


def router_for(tag: str) -> APIRouter:
    problem = {"content": {"application/problem+json": {"schema": Problem.model_json_schema()}}}
    return APIRouter(prefix="/v1", tags=[tag], responses={"4XX": problem, "5XX": problem})
