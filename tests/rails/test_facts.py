"""What a trial says of each rail's facts: on its simulator, and on one that departs from them."""

import json
import runpy
from hashlib import sha256
from importlib import import_module
from pathlib import Path

import pytest

from risiti.features.trials import replay
from risiti.rails.registry import RAILS
from tests.support.trials import Departing, Walker

WITH_FACTS = [provider for provider, rail in RAILS.items() if rail.facts]
SCENARIOS = {provider: import_module(f"tests.rails.departures.{provider}").SCENARIOS for provider in WITH_FACTS}


@pytest.mark.parametrize("provider", RAILS)
async def test_a_whole_trial_passes_on_the_simulator_and_proves_nothing_of_the_provider(merchant, provider):
    connection = await merchant.connect(provider)
    walker = await Walker.start(connection)

    report = await walker.walk()

    unasked = {} if connection.simulator.answers_queries else {"query": "skipped"}
    assert walker.statuses == dict.fromkeys(walker.statuses, "passed") | unasked, report["steps"]
    assert "contradicted" not in walker.verdicts.values()
    if provider == "paystack":  # No fee was added, and the list's window held both of the payment's times.
        assert (walker.verdicts["requested_amount"], walker.verdicts["lists_by_creation"]) == ("not_seen",) * 2
    assert "Bank paybill" not in str(report)
    assert (report["status"], report["against"]) == ("passed", "simulator")
    assert (await connection.view())["trial_status"] == "simulated"
    assert await merchant.open_reviews() == []
    assert not [each for each in await merchant.event_types() if each.startswith("order.")]
    saved = (await merchant.request("GET", f"{walker.path}/file")).body.decode()
    read = str(json.loads(saved)["readings"])
    assert ("'Movement'" in read or "'Paid'" in read, "Unreadable" in read, "unreadable_reply" in read) == (
        True,
        False,
        False,
    )
    shown = (await connection.view())["details"]
    private = [value for name, value in connection.credentials.items() if name not in shown]
    private += [connection.simulator.payer_phone[-9:], "payer@example.com", connection.webhook_url.split("/")[5]]
    private += [sha256(connection.simulator.payer_phone[1:].encode()).hexdigest()]
    private += [f'"{each["payer_name"]}' for each in await merchant.all("receipts") if each["payer_name"]]
    file = replay.TrialFile.model_validate_json(saved)
    assert await replay.readings(file) == file.readings
    assert [each for each in private if each in saved] == []


@pytest.mark.parametrize(
    ("provider", "scenario"),
    [pytest.param(name, each, id=f"{name}-{each.name}") for name, listed in SCENARIOS.items() for each in listed],
)
async def test_a_fact_is_confirmed_on_the_simulator_and_contradicted_where_it_departs(
    world, monkeypatch, provider, scenario
):
    async def verdicts(*changes):
        connection = await (await world.merchant()).connect(provider, credentials=scenario.credentials)
        for change in filter(None, changes):
            change(Departing(connection, monkeypatch))
        walker = await Walker.start(connection, **scenario.options)
        await walker.walk(scenario.steps)
        return walker.verdicts, walker.view["steps"]

    plain, steps = await verdicts(scenario.prepare)
    assert {id: plain[id] for id in scenario.facts} == dict.fromkeys(scenario.facts, "confirmed"), steps
    departed, steps = await verdicts(scenario.prepare, scenario.depart)
    assert {id for id, verdict in departed.items() if verdict == "contradicted"} == set(scenario.facts), steps


@pytest.mark.parametrize("provider", WITH_FACTS)
def test_every_judge_has_a_departure(provider):
    facts = RAILS[provider].facts
    assert len({fact.id for fact in facts}) == len(facts)
    assert {id for each in SCENARIOS[provider] for id in each.facts} == {fact.id for fact in facts if fact.judge}


@pytest.mark.parametrize("provider", WITH_FACTS)
def test_the_docs_table_is_made_from_the_facts(provider):
    script = runpy.run_path(str(Path(__file__).parents[2] / "scripts/write-facts"))
    assert script["page_of"](provider).read_text() == script["rewritten"](provider), "Run scripts/write-facts."
