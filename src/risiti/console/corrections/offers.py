"""How a correction is declared."""

from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass, field
from typing import Any, Generic

from risiti.common.fields import F
from risiti.console.inputs import PROSE, Input
from risiti.console.model_form import ModelForm
from risiti.console.request import ConsoleRequest
from risiti.engine import Engine
from risiti.idempotency import Keyed
from risiti.tenants.staff import Role

REASON = Input("reason", "Reason", "It is kept with your name.", required=True, html=PROSE)


@dataclass(frozen=True, slots=True)
class Subject:
    """The thing that is corrected, and the page to go back to."""

    name: str
    path: str


@dataclass(frozen=True, slots=True, kw_only=True)
class Correction(Generic[F]):
    title: str
    advice: str
    subject: Subject
    form: ModelForm[F]
    initial: Mapping[str, object] = field(default_factory=dict)
    stored: Mapping[str, Any] | None = None
    """For a form that edits: the thing as it is now. Only what the person changes is then sent."""
    make: Callable[[Engine, F, Keyed], Awaitable[object]]
    """Calls the feature. It must use the engine that it is given, which may be a preview's."""
    done: str


Opener = Callable[[ConsoleRequest, str], Awaitable[Correction[Any]]]
"""Takes the id in the path, and refuses one that is not the tenant's."""


@dataclass(frozen=True, slots=True)
class Offer:
    path: str
    role: Role
    open: Opener


def offer(path: str, role: Role) -> Callable[[Opener], Offer]:
    return lambda opener: Offer(path, role, opener)
