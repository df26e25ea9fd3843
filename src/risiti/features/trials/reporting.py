"""A trial's report: its steps, a verdict on each fact, and what the whole comes to. Pure."""

from collections import Counter
from collections.abc import Iterator
from typing import NamedTuple

from risiti.books.model import Payment
from risiti.features.trials import standing
from risiti.features.trials.model import NEEDED, FactView, Status, TrialMoneyView, TrialStepView, TrialView, name_of
from risiti.features.trials.observing import Observed
from risiti.rails.facts import Fact


def report(observed: Observed, *, ending: bool = False) -> TrialView:
    trial, rail = observed.trial, observed.connection.rail
    steps = [standing.of_step(observed, step) for step in trial.plan.steps]
    facts = [_judged(observed, fact) for fact in rail.relied_on()]
    harmless = {fact.id for fact in rail.relied_on() if fact.harmless}
    wrong = [each for each in facts if each.verdict == "contradicted" and each.id not in harmless]
    status = _result(steps, wrong) if ending else "open"
    unfinished = (each.name for each in steps if each.status in ("to_do", "waiting"))
    return TrialView(
        id=trial.id,
        connection=trial.connection_id,
        provider=observed.connection.provider,
        against=trial.against,
        status=status,
        summary=_summary(observed, status, steps, facts, wrong),
        currency=trial.plan.currency,
        next_step=None if ending else next(unfinished, None),
        steps=steps,
        facts=facts,
        money=list(_money(observed)),
        created_at=trial.created_at,
        ended_at=observed.now if ending else None,
    )


def _result(steps: list[TrialStepView], wrong: list[FactView]) -> Status:
    if wrong or any(each.status == "failed" for each in steps):
        return "failed"
    is_done = all(each.status == "passed" or (each.status == "skipped" and each.name not in NEEDED) for each in steps)
    return "passed" if is_done else "stopped"


def _judged(observed: Observed, fact: Fact) -> FactView:
    verdict, title = fact.verdict(observed.seen), name_of(observed.connection.rail)
    if verdict == "contradicted":
        meaning = f"It is otherwise at {standing.name_of_other_side(observed)}. {fact.if_wrong}"
    elif verdict == "not_seen":
        needs = f"To see it, a trial needs {fact.needs}. " if fact.needs else ""
        meaning = f"{needs}If it is wrong: {fact.if_wrong}"
    else:
        meaning = {
            "simulator": f"Only the simulator agrees, which says nothing about {title}.",
            "sandbox": f"It held in {title}'s sandbox. A live account may differ.",
            "live": f"It held on your account at {title}.",
        }[observed.trial.against]
    return FactView(id=fact.id, relies_on=fact.relies_on, verdict=verdict, meaning=meaning, observable=bool(fact.judge))


def _money(observed: Observed) -> Iterator[TrialMoneyView]:
    for step, row in observed.attempts:
        if booked := observed.booked.get(row.id):
            moved = "was paid in" if isinstance(row, Payment) else "was paid out"
            back = ", and came back" if row.status == "reversed" else ""
            by_mistake = " It was not meant to be paid, and is booked as a sale." if step == "decline" else ""
            said = f"{booked.amount} {moved} at the {step} step{back}.{by_mistake} {standing.in_review(booked)}"
            yield TrialMoneyView(subject=row.id, step=step, message=said.strip(), reviews=booked.reviews)
        elif row.outcome_unknown or (not isinstance(row, Payment) and row.status in ("pending", "processing")):
            said = f"It is not yet known whether {row.amount} was paid at the {step} step."
            yield TrialMoneyView(subject=row.id, step=step, message=said)


class Section(NamedTuple):
    title: str
    facts: list[FactView]
    shared_meaning: str | None
    """Said once, in place of each fact's."""


def sections(view: TrialView) -> list[Section]:
    """The facts as a person reads them, the gravest first."""
    by = " by the simulator" if view.against == "simulator" else ""
    unseen = "Not seen so far" if view.status == "open" else "Not seen in this trial"
    titles = {"contradicted": f"Contradicted{by}", "confirmed": f"Confirmed{by}", "not_seen": unseen}
    found = []
    for verdict, title in titles.items():
        if facts := [each for each in view.facts if each.verdict == verdict and each.observable]:
            found.append(Section(title, facts, facts[0].meaning if verdict == "confirmed" else None))
    if facts := [each for each in view.facts if not each.observable]:
        found.append(Section("No trial can show these", facts, None))
    return found


def _summary(
    observed: Observed, status: Status, steps: list[TrialStepView], facts: list[FactView], wrong: list[FactView]
) -> str:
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
    sentences += [f"Contradicted, which fails a trial: {each.relies_on}." for each in wrong]
    counts = Counter(each.verdict for each in facts if each.observable)
    if status != "open" and (counts["confirmed"] or counts["contradicted"]):
        tally = f"{counts['confirmed']} confirmed, {counts['contradicted']} contradicted, {counts['not_seen']} not seen"
        sentences.append(f"Of the facts that a trial can show: {tally}.")
    if observed.trial.against == "simulator":
        sentences.append(
            f"Nothing goes to {name_of(observed.connection.rail)} itself, so the connection is not yet tried."
        )
    return " ".join(sentences)
