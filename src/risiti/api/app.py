from functools import cache

from fastapi import FastAPI
from starlette.types import ASGIApp

from risiti import __version__
from risiti.api import problems
from risiti.api.gate import Gate
from risiti.api.routes import connections, customers, events, journal, keys, orders, payments, public, reviews
from risiti.engine import Engine

_ROUTES = (payments, orders, customers, journal, reviews, events, connections, keys, public)


@cache
def create_api() -> FastAPI:
    api = FastAPI(
        title="Risiti",
        version=__version__,
        redoc_url=None,
        generate_unique_id_function=lambda route: route.name,
    )
    problems.install(api)
    for module in _ROUTES:
        api.include_router(module.router)
    return api


def create_app(engine: Engine) -> ASGIApp:
    return Gate(create_api(), engine, uploads={})
