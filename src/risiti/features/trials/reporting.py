"""A trial's report: its steps, a verdict on each fact, and what the whole comes to. Pure."""

from collections import Counter

from risiti.features.trials import standing
from risiti.features.trials.model import NEEDED, FactView, Status, TrialStepView, TrialView
from risiti.features.trials.observing import Observed
from risiti.rails.facts import Fact


def report(observed: Observed, *, ending: bool = False) -> TrialView:
    trial, rail = observed.trial, observed.connection.rail
    steps = [standing.of_step(observed, step) for step in trial.plan.steps]
    facts = [_judged(observed, fact) for fact in rail.relied_on()]
    harmless = {fact.id for fact in rail.relied_on() if fact.harmless}
    wrong = [each.id for each in facts if each.verdict == "contradicted" and each.id not in harmless]
    status = _result(steps, wrong) if ending else "open"
    unfinished = (each.name for each in steps if each.status in ("to_do", "waiting"))
    return TrialView(
        id=trial.id,
        connection=trial.connection_id,
        provider=observed.connection.provider,
        against=trial.against,
        status=status,
        summary=_summary(observed, status, steps, facts),
        currency=trial.plan.currency,
        next_step=None if ending else next(unfinished, None),
        steps=steps,
        facts=facts,
        created_at=trial.created_at,
        ended_at=observed.now if ending else None,
    )


def _result(steps: list[TrialStepView], wrong: list[str]) -> Status:
    if wrong or any(each.status == "failed" for each in steps):
        return "failed"
    is_done = all(each.status == "passed" or (each.status == "skipped" and each.name not in NEEDED) for each in steps)
    return "passed" if is_done else "stopped"


def _judged(observed: Observed, fact: Fact) -> FactView:
    verdict, title = fact.verdict(observed.seen), observed.connection.rail.title
    if verdict == "contradicted":
        meaning = f"It is otherwise at {standing.name_of_other_side(observed)}. {fact.if_wrong}"
    elif verdict == "not_seen":
        meaning = f"{'This trial did not' if fact.judge else 'No trial can'} show it. If it is wrong: {fact.if_wrong}"
    else:
        meaning = {
            "simulator": f"Only the simulator agrees, which says nothing about {title}.",
            "sandbox": f"It held in {title}'s sandbox. A live account may differ.",
            "live": f"It held on your {title} account.",
        }[observed.trial.against]
    return FactView(id=fact.id, relies_on=fact.relies_on, verdict=verdict, meaning=meaning)


def _summary(observed: Observed, status: Status, steps: list[TrialStepView], facts: list[FactView]) -> str:
    other = standing.name_of_other_side(observed)
    sentences = [
        {
            "open": f"The trial against {other} is under way.",
            "passed": f"The trial passed against {other}.",
            "failed": f"The trial failed against {other}.",
            "stopped": f"The trial against {other} was stopped before it could pass.",
        }[status]
    ]
    for label, names in (
        ("Failed", [each.name for each in steps if each.status == "failed"]),
        ("Skipped", [each.name for each in steps if each.status == "skipped"]),
    ):
        if names:
            sentences.append(f"{label}: {', '.join(names)}.")
    if counts := Counter(each.verdict for each in facts):
        tally = f"{counts['confirmed']} confirmed, {counts['contradicted']} contradicted, {counts['not_seen']} not seen"
        sentences.append(f"Facts{', at the simulator' if observed.trial.against == 'simulator' else ''}: {tally}.")
    if observed.trial.against == "simulator":
        sentences.append(f"{observed.connection.rail.title} itself was not asked, so the connection is not yet tried.")
    return " ".join(sentences)
