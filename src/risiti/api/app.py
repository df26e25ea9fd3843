import pkgutil
from functools import cache
from importlib import import_module

from fastapi import FastAPI
from starlette.types import ASGIApp

from risiti import __version__
from risiti.api import problems, routes
from risiti.api.gate import Gate
from risiti.api.shedding import Shedding
from risiti.console import app as console
from risiti.engine import Engine

_ROUTES = [import_module(f"risiti.api.routes.{each.name}") for each in pkgutil.iter_modules(routes.__path__)]
_UPLOADS = {path: limit for module in _ROUTES for path, limit in getattr(module, "UPLOADS", {}).items()}


@cache
def create_api() -> FastAPI:
    api = FastAPI(
        title="Risiti",
        version=__version__,
        description="Every POST takes an `Idempotency-Key` header, which makes it safe to repeat.",
        docs_url=None,  # It would load its script from another site.
        redoc_url=None,
        generate_unique_id_function=lambda route: route.name,
    )
    problems.install(api)
    for module in _ROUTES:
        api.include_router(module.router)
    return api


def create_app(engine: Engine) -> ASGIApp:
    return Shedding(Gate(console.mount(create_api()), engine, _UPLOADS | console.uploads()), engine)
