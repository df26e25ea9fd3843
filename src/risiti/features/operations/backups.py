"""A backup is a zip of pg_dump's archive and a manifest. It never holds the secret key."""

import asyncio
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import datetime
from pathlib import Path
from subprocess import DEVNULL, PIPE
from typing import IO, cast
from zipfile import ZIP_STORED, BadZipFile, ZipFile

from pydantic import BaseModel, ValidationError

from risiti.engine import database_url, open_engine
from risiti.errors import SetupError
from risiti.features.operations import holds, key_reset, postgres
from risiti.features.operations.archives import new_archive
from risiti.infra.db import Sql
from risiti.infra.db.migrate import shipped
from risiti.infra.settings import Settings
from risiti.tenants.vault import Vault, key_checks

_MANIFEST, _DUMP = "manifest.json", "database.dump"


class Manifest(BaseModel, ser_json_bytes="hex", val_json_bytes="hex"):
    taken_at: datetime
    move: bool
    """Nothing ran on the source during the backup, or can after it."""
    postgresql: int
    migrations: list[str]
    key_checks: list[bytes]
    tenants: int


async def back_up(settings: Settings, file: Path, *, move: bool = False) -> Manifest:
    with database_url(settings) as url:
        async with postgres.connected(url) as db:
            if not await _has_tables(db):
                raise SetupError("This database is empty. Check RISITI_DATA_DIR and RISITI_DATABASE_URL.")
            # A backup that the key at hand cannot open should fail today, not on the day of the restore.
            Vault.passing(await key_checks(db), settings, "database")
            if move and await db.fetchval("SELECT moved_at FROM installation"):
                raise SetupError("This database has been moved already, and the new one may be ahead of it.")
            try:
                if move:  # Closed first, so that nothing starts between the look and the dump.
                    await db.execute("UPDATE installation SET moved_at = now()")
                    await postgres.require_alone(db, "so that the move loses nothing")
                manifest = await _write(db, url, file, move)
            except BaseException:
                if move:
                    await db.execute("UPDATE installation SET moved_at = NULL")
                raise
            await db.execute("UPDATE installation SET backed_up_at = $1", manifest.taken_at)
            return manifest


async def reopen(settings: Settings) -> None:
    """Gives a move up."""
    with database_url(settings) as url:
        async with postgres.connected(url) as db:
            if not (await _has_tables(db) and await db.fetchval("SELECT moved_at FROM installation")):
                raise SetupError("This database has not been moved.")
            await db.execute("UPDATE installation SET moved_at = NULL")


async def _write(db: Sql, url: str, file: Path, move: bool) -> Manifest:
    def dump(archive: ZipFile) -> None:
        options = "--format=custom", f"--snapshot={snapshot}"
        with (
            postgres.running(folder / "pg_dump", *options, url=url, stdout=PIPE) as pg_dump,
            archive.open(_DUMP, "w", force_zip64=True) as member,
        ):
            shutil.copyfileobj(cast(IO[bytes], pg_dump.stdout), member)

    await db.execute("BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY")
    try:
        snapshot = await db.fetchval("SELECT pg_export_snapshot()")
        manifest = Manifest(
            taken_at=await db.fetchval("SELECT now()"),
            move=move,
            postgresql=await postgres.major_version(db),
            migrations=await db.fetchval("SELECT array_agg(name ORDER BY name) FROM migrations"),
            key_checks=await key_checks(db),
            tenants=await db.fetchval("SELECT count(*) FROM tenants"),
        )
        folder = postgres.folder_of(manifest.postgresql)
        with new_archive(file, ZIP_STORED) as archive:  # pg_dump has compressed it.
            archive.writestr(_MANIFEST, manifest.model_dump_json(indent=2))
            await asyncio.to_thread(dump, archive)
        return manifest
    finally:
        await db.execute("ROLLBACK")


async def restore(settings: Settings, file: Path, *, move: bool = False, without_key: bool = False) -> Manifest:
    with _opened(file) as (archive, manifest):
        if move and not manifest.move:
            raise SetupError(f"{file} was not made with --move, so money may have moved since. Restore it without.")
        if unknown := set(manifest.migrations) - shipped().keys():
            raise SetupError(f"{file} was made by a newer Risiti, which has {max(unknown)}. Upgrade first.")
        if not without_key:
            Vault.passing(manifest.key_checks, settings, "backup")
        elif any(
            keys and keys.passes(manifest.key_checks) for keys in (Vault.at_hand(settings), Vault.in_file(settings))
        ):
            raise SetupError(f"RISITI_SECRET_KEY or the data folder has the key of {file}. Leave out --without-key.")
        with database_url(settings) as url:
            async with postgres.connected(url) as db:
                if await _has_tables(db):
                    raise SetupError(
                        "This database is not empty, and a restore overwrites nothing. "
                        "Point RISITI_DATA_DIR at a new folder, or RISITI_DATABASE_URL at a new database."
                    )
                if (major := await postgres.major_version(db)) < manifest.postgresql:
                    raise SetupError(f"{file} is from PostgreSQL {manifest.postgresql}, and this server is {major}.")
            await asyncio.to_thread(_load, archive, manifest, postgres.folder_of(major), url, move)
            if without_key:
                await key_reset.reset(settings)
            async with open_engine(settings) as engine:
                await holds.place(engine)
                await engine.db.execute("ANALYZE")
    return manifest


def _load(archive: ZipFile, manifest: Manifest, folder: Path, url: str, move: bool) -> None:
    """One transaction loads the rows and notes that they are old, so that no crash leaves them free to be sent."""
    taken_at = f"'{manifest.taken_at.isoformat()}'"
    note = f"""RESET search_path;
        UPDATE installation SET moved_at = NULL, backed_up_at = {taken_at},
            restored_from = least(restored_from, {"NULL" if move else taken_at}::timestamptz);"""
    options = "--no-psqlrc", "--quiet", "--set=ON_ERROR_STOP=1", "--set=VERBOSITY=terse"
    as_script = "--no-owner", "--no-privileges", "--no-comments", "--file=-"
    with postgres.running(folder / "psql", *options, url=url, stdin=PIPE, stdout=DEVNULL) as psql:
        script = cast(IO[bytes], psql.stdin)
        script.write(b"BEGIN;\n")
        script.flush()
        try:
            with (
                postgres.running(folder / "pg_restore", *as_script, stdin=PIPE, stdout=script) as pg_restore,
                archive.open(_DUMP) as member,
            ):
                shutil.copyfileobj(member, cast(IO[bytes], pg_restore.stdin))
        except SetupError:
            script.close()
            if not psql.wait():  # Otherwise psql failed first, and knows why.
                raise
        else:
            script.write(f"{note}\nCOMMIT;\n".encode())


@contextmanager
def _opened(file: Path) -> Iterator[tuple[ZipFile, Manifest]]:
    try:
        archive = ZipFile(file)
        manifest = Manifest.model_validate_json(archive.read(_MANIFEST))
        if archive.testzip() or _DUMP not in archive.namelist():
            raise BadZipFile
    except OSError as error:
        raise SetupError(f"Cannot read {file}: {error.strerror}.") from None
    except (BadZipFile, KeyError, ValidationError):
        raise SetupError(f"{file} is damaged, or is not a file that `risiti backup` made.") from None
    with archive:
        yield archive, manifest


async def _has_tables(db: Sql) -> bool:
    return bool(await db.fetchval("SELECT count(*) FROM pg_tables WHERE schemaname = ANY (current_schemas(false))"))
