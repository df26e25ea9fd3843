import mimetypes

from starlette.responses import Response

from risiti.console.rendering import STATIC
from risiti.console.request import ConsoleRequest
from risiti.console.router import Router
from risiti.errors import NotFound

router = Router()


@router.page("/console/static/{name}", "public")
async def static_file(request: ConsoleRequest, name: str) -> Response:
    if name not in STATIC:
        raise NotFound("file", name)
    forever = {"Cache-Control": "public, max-age=31536000, immutable"}  # Its URL holds a hash of it.
    return Response(STATIC[name], headers=forever, media_type=mimetypes.guess_type(name)[0])
