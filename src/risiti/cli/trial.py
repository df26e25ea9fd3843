"""`risiti connection trial`: walks a person through a trial, beside a server that takes its callbacks."""

import asyncio
import sys
import time
from collections.abc import Coroutine, Iterator
from contextlib import AsyncExitStack, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any

import typer
import uvloop

from risiti.cli.shared import Json, T, as_operator_of_connection, console, show
from risiti.common.fields import parse
from risiti.engine import Engine, open_engine
from risiti.errors import Conflict, Invalid, Refusal
from risiti.features.payouts import otps
from risiti.features.trials import planning, reporting, trials
from risiti.features.trials.model import MOST_ATTEMPTS, NEEDED, STEPS, TrialStepView, TrialView
from risiti.infra import logs
from risiti.infra.settings import Settings
from risiti.rails.exchanges import StepName
from risiti.tenants.keys import Caller

_POLL_SECONDS = 0.5
_INTERRUPTED = 130


def trial(
    id: str,
    phone: Annotated[str | None, typer.Option(help="Your own, if the provider prompts a phone.")] = None,
    network: Annotated[str | None, typer.Option(help="That phone's network, if its number does not show it.")] = None,
    email: Annotated[str | None, typer.Option(help="Your own, if the provider has a hosted checkout.")] = None,
    currency: Annotated[str | None, typer.Option(help="Defaults to the account's, or your country's.")] = None,
    amount_minor: Annotated[int | None, typer.Option(help="Defaults to the smallest usual payment.")] = None,
    refund: Annotated[bool, typer.Option("--refund", help="Also refund the payment.")] = False,
    payout: Annotated[
        list[str] | None,
        typer.Option(metavar="FIELD=VALUE", help="Also pay out, as to phone=0712345678. Repeat it for each field."),
    ] = None,
    payout_amount_minor: Annotated[int | None, typer.Option(help="Defaults to the smallest usual payout.")] = None,
    skip: Annotated[list[str] | None, typer.Option(metavar="STEP", help=f"One of {', '.join(STEPS)}.")] = None,
    yes: Annotated[bool, typer.Option("--yes", help="Move each sum without asking.")] = False,
    stop: Annotated[bool, typer.Option("--stop", help="End the open trial as it stands.")] = False,
    save: Annotated[Path | None, typer.Option(dir_okay=False, help="Defaults to a name with the trial's id.")] = None,
    json: Json = False,
) -> None:
    """Try a connection against its provider, or carry on with its open trial. Exits with 1 unless it passes.

    `risiti serve` must be running. Set RISITI_PUBLIC_URL as for it.
    """
    given = {"phone": phone, "network": network, "email": email, "currency": currency, "amount_minor": amount_minor}
    given |= {"refund": refund or None, "payout": _destination(payout), "payout_amount_minor": payout_amount_minor}
    options = {name: value for name, value in given.items() if value is not None}
    if unknown := [each for each in skip or () if each not in STEPS]:
        raise Invalid("--skip", f"must be one of {', '.join(STEPS)}, and not {unknown[0]}.")
    if stop and (options or skip):
        raise Invalid("--stop", "takes no option but --save and --json.")
    if save and not save.parent.is_dir():
        raise Invalid("--save", f"is in a folder that does not exist: {save.parent}")
    with _guide(id, asks_first=not yes) as guide:
        view = guide.open_trial(id, options, may_start=not stop)
        try:
            if not stop:
                guide.walk(view, [each for each in STEPS if each in (skip or ())])
        except (KeyboardInterrupt, typer.Abort, Refusal) as error:
            if guide.look(view.id).status == "open":
                _say(f"\nThe trial is still open. {_how_to_go_on(id)}")
                raise error if isinstance(error, Refusal) else typer.Exit(_INTERRUPTED) from None
        except _Ended:
            pass
        report = guide.wait_for(trials.end(guide.engine, guide.caller, view.id))
        show(report, json) if json else _print(report)
        if report.has_file:
            _save(
                guide.wait_for(trials.file_of(guide.engine, guide.caller.tenant.id, view.id)),
                save or Path(report.file_name()),
            )
        if report.status != "passed":
            _say(f"To start another trial, run `risiti connection trial {id}` with your options.")
    raise typer.Exit(0 if report.status == "passed" else 1)


def _how_to_go_on(id: str) -> str:
    return f"Run `risiti connection trial {id}` with no options to carry on, or add --skip STEP, or --stop to end it."


class _Ended(Exception):
    """From the console or another terminal, by a change to the connection, or by its age."""


def _destination(pairs: list[str] | None) -> Any:
    if pairs and not all("=" in each for each in pairs):
        raise Invalid("--payout", "must be like phone=0712345678.")
    return dict(each.split("=", 1) for each in pairs) if pairs else None


@dataclass(frozen=True, slots=True)
class _Guide:
    """It asks its questions outside the event loop, where Ctrl-C can interrupt them."""

    runner: asyncio.Runner
    engine: Engine
    caller: Caller
    asks_first: bool

    def wait_for(self, work: Coroutine[Any, Any, T]) -> T:
        return self.runner.run(work)

    def open_trial(self, id: str, options: dict[str, Any], *, may_start: bool) -> TrialView:
        view = self.wait_for(trials.open_on(self.engine, self.caller.tenant, id))
        if view and not options:
            return view
        if view:
            with suppress(Conflict, Invalid):  # The options that it was started with carry on with it.
                return self._start(id, options)
            raise Conflict(f"Trial {view.id} is open on this connection, with other options. {_how_to_go_on(id)}")
        if not may_start:
            raise Conflict("That connection has no open trial.")
        connection = self.wait_for(self.engine.connections.get(self.caller.tenant, id))
        payer = planning.PAYER[planning.way_of(connection)]
        if payer and payer not in options and sys.stdin.isatty():
            options[payer] = typer.prompt(f"Your own {payer}, to pay with", err=True)
        return self._start(id, options)

    def _start(self, id: str, options: dict[str, Any]) -> TrialView:
        form = parse(planning.NewTrial, options | {"connection": id})
        return self.wait_for(trials.start(self.engine, self.caller, form))

    def walk(self, view: TrialView, skipped: list[StepName]) -> None:
        _say(view.summary)
        for step in view.steps:
            if step.name in skipped and step.status in ("to_do", "waiting"):
                view = self.wait_for(trials.skip(self.engine, self.caller, view.id, step.name))
        for name in [each.name for each in view.steps]:
            step = self._see_through(view, self._step(view.id, name))
            while step.status == "failed" and step.attempt < MOST_ATTEMPTS and _wants("Try it again?"):
                step = self._step(view.id, name)  # Its money or its callback may have come meanwhile.
                step = self._see_through(view, step, again=step.status == "failed")
            if step.status == "failed" and name in NEEDED and not _wants("Go on all the same?"):
                return

    def look(self, id: str) -> TrialView:
        return self.wait_for(trials.get(self.engine, self.caller.tenant.id, id))

    def _step(self, id: str, name: StepName) -> TrialStepView:
        if (view := self.look(id)).status != "open":
            raise _Ended
        return view.step(name)

    def _see_through(self, view: TrialView, step: TrialStepView, *, again: bool = False) -> TrialStepView:
        if again or step.status == "to_do":
            _say(f"\n{step.name}: {step.intention}")
            if view.asks_before(step) and self.asks_first and not typer.confirm("Go on?", err=True):
                if not again:
                    self.wait_for(trials.skip(self.engine, self.caller, view.id, step.name))
            else:
                form = trials.StepRun(attempt=step.attempt + again, confirmed=True)
                self.wait_for(trials.run(self.engine, self.caller, view.id, step.name, form))
        told = None
        while (step := self._step(view.id, step.name)).status == "waiting":
            if step.message != told:
                _say(" ".join(filter(None, ("  waiting:", told := step.message, step.checkout_url))))
            if step.needs_otp and sys.stdin.isatty():
                self._give_otp(str(step.subject))
            time.sleep(_POLL_SECONDS)
        _say(f"  {step.name} {step.status}: {step.message}")
        return step

    def _give_otp(self, payout_id: str) -> None:
        try:
            otp = parse(otps.OneTimePassword, {"otp": typer.prompt("One-time password", err=True)}).otp
            self.wait_for(otps.submit(self.engine, self.caller, payout_id, otp))
        except Invalid as refusal:
            _say(f"  {refusal}")


@contextmanager
def _guide(connection_id: str, *, asks_first: bool) -> Iterator[_Guide]:
    settings, stack = Settings.load(), AsyncExitStack()
    logs.configure(settings.log_level)
    with asyncio.Runner(loop_factory=uvloop.new_event_loop) as runner:
        try:
            engine = runner.run(stack.enter_async_context(open_engine(settings)))
            yield _Guide(runner, engine, runner.run(as_operator_of_connection(engine, connection_id)), asks_first)
        finally:
            runner.run(stack.aclose())


def _wants(question: str) -> bool:
    return sys.stdin.isatty() and typer.confirm(question, err=True)


def _say(text: str) -> None:
    """To standard error, which leaves the output to the report. A provider's words may hold control characters."""
    print("".join(each if each.isprintable() or each == "\n" else " " for each in text), file=sys.stderr, flush=True)


def _print(report: TrialView) -> None:
    for title, facts, shared_meaning in reversed(reporting.sections(report)):  # The last lines are the ones in view.
        console.print(f"\n{title}{f'. {shared_meaning}' if shared_meaning else ''}", style="bold")
        for fact in facts:
            meaning = "" if shared_meaning else f"\n    {fact.meaning}"
            style = {"not_seen": "dim", "contradicted": "red"}.get(fact.verdict)
            console.print(f"  {fact.relies_on}.{meaning}", style=style)
    if report.money:
        console.print("\nMoney", style="bold")
    for each in report.money:
        console.print(f"  {each.message} ({', '.join([each.subject, *each.reviews])})")
    console.print(f"\n{report.summary}", style="bold")


def _save(file: str, path: Path) -> None:
    try:
        path.write_text(file, encoding="utf-8")
    except OSError as error:
        raise Refusal(f"{path} could not be written: {error.strerror}. The console has the file too.") from None
    _say(f"The exchange is in {path}, with secrets and personal details replaced.")
