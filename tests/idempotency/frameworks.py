"""Serving other people's apps."""

from contextlib import asynccontextmanager
from functools import partial

import aiohttp

from risiti.api import server
from tests.support.merchant import send

KEYED = {"Authorization": "Bearer token-1", "Idempotency-Key": "order-42"}


@asynccontextmanager
async def served(app, store):
    listener = server.bind("127.0.0.1", 0)
    async with server.serving(app, listener), aiohttp.ClientSession(server.local_url(listener)) as http:
        yield partial(send, http, "POST", headers=KEYED)
    await store.close()


def django_serves(**views):
    from django.conf import settings
    from django.urls import path

    if not settings.configured:  # A process can do this only once.
        database = {"ENGINE": "django.db.backends.sqlite3", "NAME": ":memory:"}
        settings.configure(ALLOWED_HOSTS=["127.0.0.1"], LOGGING_CONFIG=None, DATABASES={"default": database})
    settings.ROOT_URLCONF = tuple(path(name, view) for name, view in views.items())
