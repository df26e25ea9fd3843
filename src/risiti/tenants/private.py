"""Files that hold secrets or tenants' data."""

import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO


@contextmanager
def private_file(file: Path, *, replace: bool) -> Iterator[IO[bytes]]:
    """Writes to a temporary file with mode 0600 first, so that `file` appears whole and on disk, or not at all."""
    handle, name = tempfile.mkstemp(prefix=".draft-", dir=file.parent)
    try:
        with os.fdopen(handle, "wb") as draft:
            yield draft
            draft.flush()
            os.fsync(handle)
        (os.replace if replace else os.link)(name, file)
    finally:
        Path(name).unlink(missing_ok=True)
    folder = os.open(file.parent, os.O_RDONLY)
    try:
        os.fsync(folder)
    finally:
        os.close(folder)
