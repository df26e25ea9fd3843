"""The OpenAPI document as one page, drawn on the server so that it needs no script and no outside asset."""

import json
from base64 import b64encode
from functools import cache
from hashlib import sha256
from pathlib import Path
from typing import Any

from fastapi import APIRouter, FastAPI, Request
from jinja2 import Environment, FileSystemLoader
from markupsafe import Markup
from starlette.responses import HTMLResponse

router = APIRouter()

Schema = dict[str, Any]

_HERE = Path(__file__).parent
_STYLE = (_HERE / "docs.css").read_text()
_POLICY = (
    f"default-src 'none'; style-src 'sha256-{b64encode(sha256(_STYLE.encode()).digest()).decode()}'; "
    "base-uri 'none'; form-action 'none'; frame-ancestors 'none'"
)
_BOUNDS = {
    "minimum": "at least {:,.0f}",
    "exclusiveMinimum": "above {:,.0f}",
    "maximum": "at most {:,.0f}",
    "maxLength": "up to {:,} characters",
    "maxItems": "up to {:,} items",
}


@router.get("/docs", include_in_schema=False)
async def docs(request: Request) -> HTMLResponse:
    return HTMLResponse(_page(request.app), headers={"Content-Security-Policy": _POLICY})


@cache
def _page(api: FastAPI) -> str:
    document = api.openapi()
    schemas = document["components"]["schemas"]

    def resolved(schema: Schema) -> Any:
        return schemas[schema["$ref"].rpartition("/")[2]] if "$ref" in schema else schema

    tags: dict[str, list[Schema]] = {}
    for path, methods in document["paths"].items():
        for method, operation in methods.items():
            tag = operation.get("tags", ["Other"])[0]
            tags.setdefault(tag, []).append(operation | {"method": method.upper(), "path": path})
    templates = Environment(loader=FileSystemLoader(_HERE), autoescape=True, trim_blocks=True, lstrip_blocks=True)
    templates.filters.update(prose=_prose, kind=_kind, limits=_limits, resolved=resolved)
    return templates.get_template("docs.html").render(
        info=document["info"],
        tags=tags,
        webhooks={type_: methods["post"] for type_, methods in document["webhooks"].items()},
        schemas=schemas,
        style=Markup(_STYLE),
    )


def _prose(text: str) -> Markup:
    """Backticks are all the Markdown that our descriptions use."""
    parts = enumerate(text.split("`"))
    return Markup().join(Markup("<code>{}</code>").format(part) if number % 2 else part for number, part in parts)


def _kind(schema: Schema) -> str:
    if "$ref" in schema:
        return Markup('<a href="#schema-{0}">{0}</a>').format(schema["$ref"].rpartition("/")[2])
    if choices := schema.get("anyOf") or schema.get("oneOf"):
        return Markup(" or ").join(map(_kind, choices))
    if values := schema.get("enum") or ("const" in schema and [schema["const"]]):
        return Markup(" | ").join(json.dumps(value) for value in values)
    if "items" in schema:
        return Markup("list of {}").format(_kind(schema["items"]))
    if isinstance(inner := schema.get("additionalProperties"), dict):
        return Markup("object of {}").format(_kind(inner))
    return str(schema.get("format") or schema.get("type", "anything"))


def _limits(schema: Schema) -> str:
    parts = [schema, *schema.get("anyOf", ())]
    said = [words.format(part[name]) for part in parts for name, words in _BOUNDS.items() if name in part]
    return ", ".join(said)
