"""Reads the body of a control, and says in words what is wrong with it."""

import difflib
from typing import TypeVar

from aiohttp import web
from pydantic import BaseModel, ValidationError
from pydantic_core import ErrorDetails

F = TypeVar("F", bound=BaseModel)


async def read(form: type[F], request: web.Request) -> F:
    try:
        return form.model_validate_json(await request.read() or b"{}")
    except ValidationError as error:
        raise ValueError(" ".join(_in_words(form, each) for each in error.errors())) from None


def _in_words(form: type[BaseModel], error: ErrorDetails) -> str:
    if not error["loc"]:
        return "body: must be a JSON object."
    name = ".".join(map(str, error["loc"]))
    if error["type"] == "missing":
        return f"{name}: is needed."
    if error["type"] != "extra_forbidden":
        return f"{name}: {error['msg'].replace('Input should', 'must')}."
    if nearest := difflib.get_close_matches(name, form.model_fields, n=1):
        return f"{name}: is not a known field. Did you mean {nearest[0]}?"
    return f"{name}: is not a known field. Choose from {', '.join(form.model_fields)}."
