"""What a page holds for one session and nobody may read or forge. It is encrypted into the page, or into its URL.

A filled-in form that waits to be confirmed is one, so it stands for the same act however often its page is opened.
A secret that was typed into a refused form is another.
"""

import base64

from cryptography.exceptions import InvalidTag
from pydantic import BaseModel

from risiti.common.fields import F
from risiti.console.request import ConsoleRequest
from risiti.errors import NotFound, SecretLost


class TypedSecret(BaseModel):
    text: str


def seal(request: ConsoleRequest, draft: BaseModel) -> str:
    sealed = request.engine.vault.seal(draft.model_dump_json().encode(), f"draft {request.secret}")
    return base64.urlsafe_b64encode(sealed).decode().rstrip("=")


def unseal(request: ConsoleRequest, kind: type[F], sealed: str, what: str) -> F:
    try:
        text = request.engine.vault.unseal(base64.urlsafe_b64decode(sealed + "=="), f"draft {request.secret}")
        return kind.model_validate_json(text)
    except (ValueError, InvalidTag, SecretLost):
        raise NotFound(f"such {what}", "to confirm") from None
