"""A filled-in form that waits to be confirmed. It is encrypted into the confirmation page's URL, for one session.

So nobody can forge that page, and it stands for the same act however often it is opened.
"""

import base64

from cryptography.exceptions import InvalidTag
from pydantic import BaseModel

from risiti.common.fields import F
from risiti.console.request import ConsoleRequest
from risiti.errors import NotFound, SecretLost


def seal(request: ConsoleRequest, draft: BaseModel) -> str:
    sealed = request.engine.vault.seal(draft.model_dump_json().encode(), f"draft {request.secret}")
    return base64.urlsafe_b64encode(sealed).decode().rstrip("=")


def unseal(request: ConsoleRequest, kind: type[F], sealed: str, what: str) -> F:
    try:
        text = request.engine.vault.unseal(base64.urlsafe_b64decode(sealed + "=="), f"draft {request.secret}")
        return kind.model_validate_json(text)
    except (ValueError, InvalidTag, SecretLost):
        raise NotFound(f"such {what}", "to confirm") from None
