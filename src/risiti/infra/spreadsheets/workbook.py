"""A workbook's sheets as CSV, read by a child process under limits.

A few kilobytes can describe billions of cells, and the parser aborts its process when memory runs out.
"""

import io
import subprocess
import sys
import zipfile

from risiti.errors import TooLarge
from risiti.infra.spreadsheets.limits import MAX_UNPACKED_BYTES, BadFile

_ZIP = b"PK\x03\x04"
_COMPOUND_FILE = b"\xd0\xcf\x11\xe0"
_TIMEOUT_SECONDS = 120
_DAMAGED = "The file is damaged, locked with a password, or no workbook. Download it again, or save it as CSV UTF-8."
_EXPANDS = "The workbook expands to far more than its size. Delete stray cells and sheets, or save it as CSV UTF-8."

SHEET_END = b"\x00"
UNREADABLE, EXPANDS = 3, 4  # Exit statuses.


def is_workbook(data: bytes) -> bool:
    return data.startswith((_ZIP, _COMPOUND_FILE))


def sheets(data: bytes) -> list[bytes]:
    if data.startswith(_ZIP) and _unpacked_bytes(data) > MAX_UNPACKED_BYTES:
        raise TooLarge(
            f"The workbook unpacks to over {MAX_UNPACKED_BYTES // 2**20} MB. Split it, and import each part."
        )
    command = [sys.executable, "-P", "-m", "risiti.infra.spreadsheets.to_csv"]
    try:
        child = subprocess.run(command, input=data, capture_output=True, timeout=_TIMEOUT_SECONDS, check=False)
    except subprocess.TimeoutExpired:
        raise TooLarge(_EXPANDS) from None
    if child.returncode == UNREADABLE:
        raise BadFile(_DAMAGED)
    if child.returncode < 0 or child.returncode == EXPANDS:
        raise TooLarge(_EXPANDS)
    if child.returncode:
        raise RuntimeError(f"the workbook reader failed: {child.stderr[-500:]!r}")
    return child.stdout.split(SHEET_END)[:-1]


def _unpacked_bytes(data: bytes) -> int:
    try:
        with zipfile.ZipFile(io.BytesIO(data)) as archive:
            return sum(member.file_size for member in archive.infolist())
    except (zipfile.BadZipFile, NotImplementedError, ValueError):
        raise BadFile(_DAMAGED) from None
