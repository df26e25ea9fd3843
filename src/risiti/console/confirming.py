"""Asking "are you sure?", with the effect. An action calls `ask` before it acts, or has `make` act for it.

The first time, both stop the action with a page. That page sends the same form to the same action again, encrypted,
since it may hold secrets. So an action has one route and one role, and its refusals show beside its own form.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from zoneinfo import ZoneInfo

from pydantic import BaseModel, ValidationError
from starlette.datastructures import FormData
from starlette.responses import Response

from risiti.common.ids import derived_token
from risiti.console import forms, sealing
from risiti.console.corrections import wording
from risiti.console.request import ConsoleRequest
from risiti.errors import Refusal
from risiti.features.corrections import previews
from risiti.features.corrections.effects import Effect
from risiti.idempotency import Keyed


@dataclass(frozen=True, slots=True)
class Question:
    title: str
    button: str
    consequences: Sequence[str] = ()
    facts: Iterable[tuple[str, object]] = ()
    is_harmful: bool = False
    way_back: str = "Go back"
    carries: dict[str, str] = field(default_factory=dict)
    """Fields that the answer brings back beside those of the form, such as a digest of what was shown."""


class Unanswered(Exception):
    def __init__(self, page: Response) -> None:
        self.page = page


class WentBack(Refusal):
    """Shows the form again as it was filled in, with nothing to complain of."""

    status = 200

    def __init__(self) -> None:
        super().__init__("")


class _Asked(BaseModel):
    path: str
    fields: list[tuple[str, str]]


def restore_form(request: ConsoleRequest) -> None:
    """If a question is being answered, puts back the form that raised it, under the answer's token."""
    if not (sealed := request.text("_asked")):
        return
    asked, went_back = sealing.unseal(request, _Asked, sealed, "question"), request.text("_back")
    if asked.path != request.path:
        raise forms.StaleForm
    request.answer = request.text("shown")
    request.form = FormData([*asked.fields, ("_token", request.text("_token"))])
    if went_back:
        raise WentBack


async def ask(request: ConsoleRequest, question: Question, rehearsal: previews.Correct | None = None) -> None:
    """Returns once the person has agreed. `rehearsal` shows the effect of an action that `make` cannot enclose."""
    if request.answer is None:
        raise await _unanswered(request, question, rehearsal)


async def make(request: ConsoleRequest, question: Question, change: previews.Correct) -> None:
    """For what moves money, time or access. It is made only if its effect is the one that the person agreed to."""
    await ask(request, question, change)
    try:
        await commit(request, request.keyed, change, request.answer or "")
    except previews.EffectChanged as changed:
        raise await _unanswered(request, question, change, changed.detail) from None


def id_of(keyed: Keyed) -> str:
    return f"cor_{derived_token(keyed.key)}"


async def commit(request: ConsoleRequest, keyed: Keyed, change: previews.Correct, shown: str) -> bool:
    """False if it was confirmed before."""
    try:
        effect = Effect.model_validate_json(shown)
    except ValidationError:
        raise previews.EffectChanged from None
    return await previews.confirm(request.engine, request.caller.actor, id_of(keyed), change, effect)


async def in_words(request: ConsoleRequest, effect: Effect) -> list[wording.Part]:
    names = await request.names(*wording.ids_in(effect))
    return wording.Wording(names, ZoneInfo(request.tenant.time_zone)).effect(effect)


async def _unanswered(
    request: ConsoleRequest, question: Question, change: previews.Correct | None, *warnings: str
) -> Unanswered:
    effect = await previews.preview(request.engine, request.tenant.id, change) if change else None
    fields = [(name, it) for name, it in request.form.multi_items() if isinstance(it, str) and name != "_token"]
    fields += question.carries.items()
    hidden = {"_asked": sealing.seal(request, _Asked(path=request.path, fields=fields))}
    return Unanswered(
        request.render(
            "confirm.html",
            question=question,
            warnings=warnings,
            parts=await in_words(request, effect) if effect else [],
            hidden=hidden | {"shown": effect and effect.model_dump_json()},
        )
    )
