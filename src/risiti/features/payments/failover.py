"""Which of a payment's connections gets it, and why the others do not."""

import re
from collections.abc import Mapping, Sequence

from risiti.books.model import Obstacle, Try
from risiti.engine import Engine
from risiti.errors import Conflict, Invalid, Refusal, SecretLost, Unavailable
from risiti.rails.calls import ProviderError, Refused, Throttled
from risiti.rails.networks import Network, carrier_of
from risiti.tenants.connection import Connection
from risiti.tenants.tenants import Tenant

_REFUSALS = {
    "breaker-open": "It has kept failing, so new payments are paused there.",
    "connection-disabled": "It is turned off.",
    SecretLost.code: "Its credentials must be entered again.",
}


def on_other_networks(tries: Sequence[Try], reached: Mapping[str, Sequence[Network]]) -> dict[str, Refusal]:
    """The prompts to pass over, since another reaches the number's own network. They would decline, and so end it.

    If none reaches it, all are kept: the number may have changed networks. `reached` is by connection.
    """
    phones = {each["connection"]: str(each["phone"]) for each in tries if each["prompts"]}
    if len(phones) < 2:
        return {}
    astray = [id for id, phone in phones.items() if not any(network.issued(phone) for network in reached[id])]
    if len(astray) == len(phones):
        return {}
    return {
        id: Invalid("phone", f"is a number of {carrier_of(phones[id])}, which is another network.") for id in astray
    }


async def first_admitted(
    engine: Engine, tenant: Tenant, tries: Sequence[Try], loaded: Mapping[str, Connection]
) -> tuple[Try | None, dict[str, Refusal]]:
    """The first try that may go ahead now, and the refusals of those before it, by connection.

    It stops there, since asking a half-open breaker uses up its one probe. A connection that is not `loaded` is read.
    """
    refusals: dict[str, Refusal] = {}
    for each in tries:
        if each["obstacle"]:
            continue
        try:
            connection = loaded.get(each["connection"]) or await engine.connections.get(tenant, each["connection"])
            if not connection.enabled:
                raise Conflict(f"Connection {connection.id} is disabled.", code="connection-disabled")
            await engine.breakers.admit(connection)
        except (Conflict, Unavailable) as refusal:
            if refusal.code not in _REFUSALS:  # Trouble with our own database is no reason to pass a provider over.
                raise
            refusals[each["connection"]] = refusal
        else:
            return each, refusals
    return None, refusals


def lets_it_move(error: ProviderError, *, was_sent: bool) -> bool:
    """Only if the provider surely did nothing, and for a reason that is not the payer's.

    A `Refused` may come from a proxy that had passed the request on, so it is not sure enough.
    """
    return not was_sent or (error.failure.kind in ("config", "provider") and not isinstance(error, Refused))


def obstacle_of(why: Refusal | ProviderError) -> Obstacle:
    if isinstance(why, ProviderError):
        return {"code": why.failure.code or why.failure.kind, "summary": _failure_in_words(why), "detail": str(why)}
    if isinstance(why, Invalid):
        field, problem = why.problems[0]
        is_sentence = not re.match(r"(is|must|needs|may|cannot|could) ", problem)
        summary = problem if is_sentence else f"The {field.removesuffix('_minor')} {problem}"
        return {"code": why.code, "summary": summary, "detail": why.detail}
    return {"code": why.code, "summary": _REFUSALS[why.code], "detail": why.detail}


def obstacles_of(refusals: Mapping[str, Refusal]) -> dict[str, Obstacle]:
    return {id: obstacle_of(refusal) for id, refusal in refusals.items()}


def _failure_in_words(error: ProviderError) -> str:
    if isinstance(error, Throttled):
        cause = "was too busy"
    elif error.failure.kind == "config":
        cause = "refused the connection's set-up or the request"
    else:
        cause = "could not be reached, or was not working"
    return f"The provider {cause}. The payer was not asked to pay there."


def none_can_take_it(connection_ids: Sequence[str], refusals: Mapping[str, Refusal]) -> Refusal:
    """It has the status of the most hopeful refusal: waiting may help, else a change of set-up, else neither."""
    in_order = [refusals[id] for id in connection_ids]
    if len(in_order) == 1:
        return in_order[0]
    each = " ".join(f"{id}: {refusals[id].detail}" for id in connection_ids)
    detail = f"No connection can take this payment. {each}"
    refusal: Refusal
    if waits := [why.retry_after for why in in_order if why.retry_after]:
        refusal = Unavailable(detail, code="breaker-open", retry_after=min(waits))
    elif conflicts := [why for why in in_order if isinstance(why, Conflict)]:
        refusal = Conflict(detail, code=conflicts[0].code)
    else:
        first, *others = [(f"connections.{place}", why.detail) for place, why in enumerate(in_order)]
        refusal = Invalid(*first, *others)
    refusal.extra["tries"] = [{"connection": id, "obstacle": obstacle_of(refusals[id])} for id in connection_ids]
    return refusal
