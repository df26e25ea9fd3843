"""A server that imports its app and then forks workers, which all get the same request. It prints each reply."""

import json
import os
import sys
from wsgiref.util import setup_testing_defaults

from risiti.idempotency import PostgresStore, RedisStore, WSGIIdempotencyMiddleware


def app(environ, start_response):
    start_response("201 Created", [])
    return [b"%d" % os.getpid()]


APPS = {
    name: WSGIIdempotencyMiddleware(app, store=store, caller=lambda request: "one")
    for name, store in {"postgres": PostgresStore(sys.argv[1]), "redis": RedisStore(sys.argv[2])}.items()
}


def post(key):
    for name, wrapped in APPS.items():
        environ, head = {"REQUEST_METHOD": "POST", "HTTP_IDEMPOTENCY_KEY": key}, []
        setup_testing_defaults(environ)
        body = b"".join(wrapped(environ, lambda *given, head=head: head.extend(given) or print))
        reply = [f"{name} {key}", int(head[0][:3]), body.decode(), "idempotent-replayed" in dict(head[1])]
        os.write(1, json.dumps(reply).encode() + b"\n")


for when in ("before first use", "after first use"):
    for _ in range(3):
        if not os.fork():
            post(f"workers {when}")
            sys.exit()  # Unlike os._exit, this finalises what the worker inherited.
    for _ in range(3):
        assert os.wait()[1] == 0
    post(f"parent {when}")
