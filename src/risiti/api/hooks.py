"""`POST` or `PUT /hooks/<connection>/<secret>/<topic>[/<attempt>]`: receives providers' webhooks."""

import re

from starlette.datastructures import Headers
from starlette.requests import ClientDisconnect, Request
from starlette.responses import JSONResponse, Response
from starlette.types import Receive, Scope

from risiti.api.problems import problem
from risiti.engine import Engine
from risiti.errors import Refusal, Unauthorized
from risiti.features.connections import serving
from risiti.features.intake import intake
from risiti.rails.rail import Webhook

_PATH = re.compile(r"/hooks/(\w{1,64})/(\w{1,64})/([a-z0-9-]{1,32})(?:/(\w{1,64}))?/?", re.ASCII)


async def answer(engine: Engine, scope: Scope, receive: Receive, headers: Headers, address: str | None) -> Response:
    if scope["method"] not in ("POST", "PUT"):
        return problem(405, "method-not-allowed", "A notice is sent by POST or PUT.", {"Allow": "POST, PUT"})
    if not (path := _PATH.fullmatch(scope["path"])):
        raise Unauthorized("The URL is wrong.")
    connection_id, secret, topic, attempt_id = path.groups()
    connection = await intake.named_by_url(engine, connection_id)
    connection.urls.check_callback(secret, attempt_id)
    if topic == serving.PROBE:
        return JSONResponse(serving.answer(engine))
    try:
        async with intake.counting_refusals(engine, connection):
            body = await Request(scope, receive).body()
            reply = await intake.receive(engine, connection, Webhook(topic, body, headers, address, attempt_id))
    except ClientDisconnect:  # The sender hung up, which says nothing about the connection's set-up.
        raise Refusal("The body was cut short.") from None
    return Response(reply.body, media_type=reply.media_type)
