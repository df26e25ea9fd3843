"""Finds the machine's own PostgreSQL programs."""

import re
import shutil
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path

from risiti.errors import SetupError

OLDEST = 15
# Debian, Red Hat and Homebrew keep the server programs off the PATH.
SEARCHED = (
    "usr/lib/postgresql/*/bin",
    "usr/pgsql-*/bin",
    "opt/homebrew/opt/postgresql*/bin",
    "usr/local/opt/postgresql*/bin",
)


def install_line(major: int | None = None) -> str:
    if sys.platform == "darwin":
        return f"brew install postgresql@{major or 17}"
    return "sudo apt-get install -y postgresql" + (f"-{major}" if major else "")


def find(major: int | None = None) -> Path:
    """The folder of that major version's programs, or of the newest: data opens only with its own version."""
    versions = dict(_installed())
    wanted = major or max(versions, default=0)
    if wanted >= OLDEST and wanted in versions:
        return versions[wanted]
    need = f"PostgreSQL {major}, which made its data" if major else f"PostgreSQL {OLDEST} or newer"
    raise SetupError(
        f"Risiti needs {need}. Install it with:\n\n    {install_line(major)}\n\n"
        "Or set RISITI_DATABASE_URL to a PostgreSQL server that you already run."
    )


def _installed() -> Iterator[tuple[int, Path]]:
    folders = [folder for pattern in SEARCHED for folder in Path("/").glob(pattern)]
    if on_path := shutil.which("postgres"):
        folders.append(Path(on_path).resolve().parent)
    for folder in folders:
        if (folder / "postgres").exists() and (folder / "initdb").exists():
            said = subprocess.run([folder / "postgres", "--version"], capture_output=True, text=True).stdout
            if version := re.search(r"\(PostgreSQL\) (\d+)", said):
                yield int(version[1]), folder
