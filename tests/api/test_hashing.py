"""Every POST whose body holds a lasting secret keeps it out of the hash that its idempotency key stores."""

import re

from starlette.requests import HTTPConnection

from risiti.api.app import ROUTES
from risiti.api.hashing import declared_by
from risiti.idempotency import Hashing

SECRET = re.compile("password|secret|credentials|bvn|nin")


def test_a_route_says_how_it_is_hashed_exactly_if_its_form_has_a_secret():
    hashing, with_secrets = declared_by(ROUTES), []
    for route in (each for each in ROUTES if "POST" in each.methods):
        form = route.body_field.field_info.annotation if route.body_field else None
        secrets = set(filter(SECRET.fullmatch, getattr(form, "model_fields", ())))
        (found,) = {hashing(HTTPConnection({"type": "http", "path": route.path + end})) for end in ("", "/")}

        assert (found != Hashing(), secrets & set(found.only or ())) == (bool(secrets), set()), route.path
        with_secrets += [route.path] * bool(secrets)

    assert "/v1/subscriptions/{id}/password" in with_secrets
