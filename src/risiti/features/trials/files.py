"""Makes a trial's file: what was exchanged, with personal details replaced, and what the rail reads from that."""

import asyncio
import re
from dataclasses import replace
from typing import Any

from pydantic import BaseModel, SecretStr, TypeAdapter
from pydantic_core import from_json
from yarl import URL

from risiti import __version__
from risiti.engine import Engine
from risiti.features.payments.start import attempt_of
from risiti.features.payouts.send import transfer_of
from risiti.features.trials import replay
from risiti.features.trials.model import TrialView, name_of
from risiti.features.trials.observing import Observed
from risiti.features.trials.replay import SERVER, SIMULATOR, TrialFile
from risiti.features.trials.scrubbing import Scrubber
from risiti.rails.blanking import BLANK
from risiti.rails.collecting import Attempt
from risiti.rails.exchanges import Exchange, StepName
from risiti.rails.notice import Movement
from risiti.rails.rail import Credentials
from risiti.rails.sending import Transfer

_TRANSFER = TypeAdapter(Transfer)


async def write(engine: Engine, observed: Observed, report: TrialView) -> str:
    transfers = {step: await transfer_of(engine, payout) for step, payout in observed.payouts.items()}
    file = await asyncio.to_thread(_scrubbed, observed, report, transfers)  # A busy account's lists take seconds.
    file.readings = await replay.readings(file)
    return file.model_dump_json(indent=1) + "\n"


def _scrubbed(observed: Observed, report: TrialView, transfers: dict[StepName, Transfer]) -> TrialFile:
    connection, seen = observed.connection, observed.seen
    context, title = connection.rail.context, name_of(connection.rail)
    hosts = {context.settings.public_url: SERVER} | ({context.base_url: SIMULATOR} if context.base_url else {})
    exchanges = [_with_hosts(each, hosts) for each in seen.exchanges]
    earlier = [_with_hosts(each, hosts) for each in observed.earlier_exchanges]
    every = exchanges + earlier
    scrubber = Scrubber(
        (body for each in every for body in (each.our_body, each.their_body)),
        kept={SERVER, *(str(URL(each.url).origin()) for each in every if each.kind == "call")},
        more_words=" ".join(_words_of(value) for _, value in seen.credentials if isinstance(value, BaseModel)),
    )
    # A bank may give the payer's name only inside its narration.
    for callback in (each for each in every if each.kind == "callback"):
        if isinstance(says := connection.rail.read_or_keep(replay.webhook_of(callback)).says, Movement):
            scrubber.learn_name(says.payer_name or "")
    source = {
        "simulator": f"a SIMULATOR, and not by {title}",
        "sandbox": f"{title}'s sandbox",
        "live": f"{title}, live",
    }
    return TrialFile(
        note=f"Answered by {source[report.against]}. Secrets are blanked. Ids and personal details are stand-ins.",
        provider=connection.provider,
        against=report.against,
        live=seen.live,
        risiti_version=__version__,
        status=report.status,
        steps={each.name: each.status for each in report.steps},
        verdicts={each.id: each.verdict for each in report.facts},
        credentials=_credentials(scrubber, seen.credentials),
        attempts={step: _attempt(scrubber, attempt_of(connection, each)) for step, each in observed.payments.items()},
        transfers={
            step: _TRANSFER.validate_python(scrubber.tree(_TRANSFER.dump_python(each, mode="json")))
            for step, each in transfers.items()
        },
        marks={step: scrubber.tree(getattr(seen, step).marks) for step in (*observed.payments, *transfers)},
        exchanges=[_exchange(scrubber, each) for each in exchanges],
        earlier_exchanges=[_exchange(scrubber, each) for each in earlier],
    )


def _with_hosts(exchange: Exchange, hosts: dict[str, str]) -> Exchange:
    def moved(text: str) -> str:
        for old, new in hosts.items():
            text = text.replace(old.rstrip("/"), new)
        return text

    return replace(
        exchange,
        url=moved(exchange.url),
        our_body=moved(exchange.our_body),
        their_body=moved(exchange.their_body),
        our_headers={name: moved(value) for name, value in exchange.our_headers.items()},
        their_headers={name: moved(value) for name, value in exchange.their_headers.items()},
    )


def _exchange(scrubber: Scrubber, exchange: Exchange) -> Exchange:
    return replace(
        exchange,
        url=scrubber.url(exchange.url),
        our_headers=scrubber.headers(exchange.our_headers),
        their_headers=scrubber.headers(exchange.their_headers),
        our_body=scrubber.body(exchange.our_body),
        their_body=scrubber.body(exchange.their_body),
        address=scrubber.tree(exchange.address, "address"),
    )


def _attempt(scrubber: Scrubber, attempt: Attempt) -> Attempt:
    named = "id", "phone", "email", "code", "provider_reference"
    return replace(attempt, return_url=SERVER, **{name: scrubber.tree(getattr(attempt, name)) for name in named})


def _words_of(mapping: BaseModel) -> str:
    """A bank's mapping names words to look for. A number in it may be an account's."""
    return re.sub(r"\d{5,}", " ", mapping.model_dump_json())


def _credentials(scrubber: Scrubber, credentials: Credentials) -> dict[str, Any]:
    schemas, kept = credentials.model_json_schema()["properties"], dict[str, Any]()
    for name, value in credentials:
        if isinstance(value, SecretStr):
            kept[name] = BLANK
        elif isinstance(value, BaseModel):
            text = re.sub(
                r"\d{5,}", lambda run: scrubber.stand_ins.text(run[0]), value.model_dump_json(exclude_unset=True)
            )
            kept[name] = from_json(text)
        elif "'enum'" in str(schemas[name]) or str(value).lstrip().startswith("-----BEGIN"):
            kept[name] = value  # One of a few choices, or the provider's public key.
        else:
            kept[name] = scrubber.tree(value, name)
    return kept
