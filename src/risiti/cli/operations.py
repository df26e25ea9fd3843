"""`risiti backup`, `restore`, `reopen`, `hold`, `secret-key` and `prune`."""

from datetime import datetime
from pathlib import Path
from typing import Annotated, Any

import typer

from risiti.cli.shared import Json, TenantId, as_operator, as_operator_of_connection, console, run, show, with_engine
from risiti.common.fields import parse
from risiti.engine import Engine
from risiti.features.operations import backups, holds, key_reset, pruning, rotation
from risiti.features.operations.backups import Manifest
from risiti.infra.settings import Settings
from risiti.tenants.vault import key_file

commands = typer.Typer()
hold_commands = typer.Typer(no_args_is_help=True, help="The hold on sends and cut-offs that follows a restore.")
key_commands = typer.Typer(no_args_is_help=True, help="The key that encrypts credentials.")
commands.add_typer(hold_commands, name="hold")
commands.add_typer(key_commands, name="secret-key")

_HELD = (
    "Sends and cut-offs are held. API keys only take payments and read until `risiti key trust`, and each owner needs "
    "a `risiti console link`. Start `risiti serve`, then see `risiti hold list`."
)


def _summary(file: Path, manifest: Manifest) -> dict[str, Any]:
    return {"file": str(file), "taken_at": manifest.taken_at, "tenants": manifest.tenants}


def _key_is_in(settings: Settings) -> str:
    return "RISITI_SECRET_KEY" if settings.secret_key else str(key_file(settings))


def _enter_again(settings: Settings) -> str:
    return f"Keep a copy of {_key_is_in(settings)}, and have each owner enter their credentials again."


@commands.command()
def backup(
    file: Path,
    move: Annotated[bool, typer.Option("--move", help="With all stopped: close this database for good.")] = False,
    json: Json = False,
) -> None:
    """Write the whole database to a file, without the secret key."""
    settings = Settings.load()
    manifest = run(backups.back_up(settings, file, move=move), settings)
    note = f"The file does not hold the secret key, which opens its credentials. Keep {_key_is_in(settings)} too."
    show(_summary(file, manifest) | {"note": note}, json)


@commands.command()
def restore(
    file: Path,
    move: Annotated[bool, typer.Option("--move", help="Finish a move, which needs no hold.")] = False,
    without_key: Annotated[
        bool, typer.Option("--without-key", help="Its secret key is lost: keep the books, and drop the credentials.")
    ] = False,
    json: Json = False,
) -> None:
    """Load a backup into an empty database, and hold sends and cut-offs."""
    settings = Settings.load()
    manifest = run(backups.restore(settings, file, move=move, without_key=without_key), settings)
    note = "Start `risiti serve`." if move else _HELD
    show(_summary(file, manifest) | {"note": f"{note} {_enter_again(settings)}" if without_key else note}, json)


@commands.command()
def reopen() -> None:
    """Give up a move, and use the old database again. Only if the new one never ran."""
    settings = Settings.load()
    run(backups.reopen(settings), settings)


@hold_commands.command("list")
def list_holds(json: Json = False) -> None:
    """Show what each held tenant has left to do before its release."""
    every = with_engine(holds.every)
    if json:
        show(every, json)
        return
    for hold in every:
        facts = hold.model_dump(exclude={"waiting_payouts", "to_do"})
        show(facts | {"waiting_payouts": len(hold.waiting_payouts)}, json)
        show(hold.waiting_payouts, json)
        console.print()
        for step in hold.to_do:
            show({step.subject: step.summary}, json)
        if not hold.to_do:
            console.print(f"Nothing is left to check. Run `risiti hold release --tenant {hold.tenant}`.")
        console.print()


@hold_commands.command()
def vouch(
    connection: str,
    note: Annotated[str, typer.Option(help="How you checked it, for the audit trail.")],
    payouts: Annotated[
        bool,
        typer.Option(
            "--payouts",
            help="Say instead that nobody will enter again what it paid out. Risiti would pay that twice.",
        ),
    ] = False,
    json: Json = False,
) -> None:
    """Say that the books have all the money that came in on a connection that cannot be pulled."""

    async def work(engine: Engine) -> None:
        actor = (await as_operator_of_connection(engine, connection)).actor
        vouch_for = holds.vouch_for_payouts if payouts else holds.vouch
        await vouch_for(engine, actor, connection, parse(holds.Vouching, {"note": note}))

    with_engine(work)
    show({"vouched_for": connection}, json)


@hold_commands.command()
def place(
    since: Annotated[
        datetime,
        typer.Option(formats=["%Y-%m-%dT%H:%M:%S%z"], help="Until when the books are whole: 2026-03-01T02:00:00Z."),
    ],
    json: Json = False,
) -> None:
    """Hold every tenant as a restore does, after PostgreSQL's own tools took the database back in time."""
    with_engine(lambda engine: holds.place_since(engine, since))
    show({"note": _HELD}, json)


@hold_commands.command()
def release(
    tenant: TenantId = None,
    send_waiting: Annotated[
        bool, typer.Option("--send-waiting", help="Go on with the payouts accepted since the restore.")
    ] = False,
    review_unseen: Annotated[
        bool,
        typer.Option(
            "--review-unseen", help="Where nothing lists what a connection paid out, put new payouts in review."
        ),
    ] = False,
    force: Annotated[
        bool,
        typer.Option(
            "--force", help="Even if it has not been reconciled. A payout that cannot be checked goes to review."
        ),
    ] = False,
    json: Json = False,
) -> None:
    """Let one tenant's sends and cut-offs go on."""

    async def work(engine: Engine) -> dict[str, Any]:
        actor = (await as_operator(engine, tenant)).actor
        switch = await holds.release(engine, actor, force=force, send_waiting=send_waiting, review_unseen=review_unseen)
        return {"released": actor.tenant_id, "cutoffs": switch.state, "waiting_for_cut_off": switch.waiting}

    show(with_engine(work), json)


@key_commands.command()
def rotate(json: Json = False) -> None:
    """Encrypt every secret under a new key. No webhook URL changes."""
    settings = Settings.load()
    counts = run(rotation.rotate(settings), settings)
    note = f"Copy {_key_is_in(settings)} to where you keep it. Earlier backups need the earlier key."
    show({"resealed": sum(counts.values()), "note": note}, json)


@key_commands.command()
def reset(json: Json = False) -> None:
    """Carry on without a lost key. The books stay, and credentials are set aside until their key turns up."""
    settings = Settings.load()
    done = run(key_reset.reset(settings), settings)
    undo = "If the old key turns up, set RISITI_SPARE_SECRET_KEY to it and run this again."
    note = f"{_enter_again(settings)} {undo}" if done.to_enter_again else "No credential is missing."
    show(done.model_dump() | {"note": note}, json)


@commands.command()
def prune(json: Json = False) -> None:
    """Delete old finished jobs and whatever has expired. Workers do this hourly."""
    show(with_engine(pruning.prune), json)
