"""The zip files that backups and exports are."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from zipfile import ZipFile

from risiti.errors import SetupError
from risiti.tenants.private import private_file


@contextmanager
def new_archive(file: Path, compression: int) -> Iterator[ZipFile]:
    if file.exists():
        raise SetupError(f"{file} exists already. Choose another name.")
    try:
        with private_file(file, replace=False) as draft, ZipFile(draft, "w", compression) as archive:
            yield archive
    except OSError as error:
        raise SetupError(f"Cannot write {file}: {error.strerror}.") from None
